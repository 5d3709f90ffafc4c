"""The Laplace likelihood, which UVOTE's experts use."""

from dataclasses import dataclass

from tailwise import distributions
from tailwise._methods.families.location_scale import LocationScaleLikelihood


@dataclass(frozen=True)
class Laplace(LocationScaleLikelihood):
    standard = distributions.Laplace
