"""Every encoder. Each takes the columns of its own kinds."""

from tailwise._encoders.base import Encoder
from tailwise._encoders.media.encoder import MediaEncoder
from tailwise._encoders.table.encoder import TableEncoder

ENCODERS: list[type[Encoder]] = [TableEncoder, MediaEncoder]
