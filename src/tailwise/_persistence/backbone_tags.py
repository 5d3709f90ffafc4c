"""The classes of `tags` that import PyTorch. Only a model of media makes the codec read this file."""

from tailwise._encoders.media import custom, encoder, framing, points, projection, text, vision

CLASSES: dict[str, type] = {
    "media_encoder": encoder.MediaEncoder,
    "projection": projection.Projection,
    "framing": framing.Framing,
    "text_backbone": text.TextBackbone,
    "vision_backbone": vision.VisionBackbone,
    "resnet_backbone": vision.ResNetBackbone,
    "points_backbone": points.PointsBackbone,
    "own_backbone": custom.CustomBackbone,
}
