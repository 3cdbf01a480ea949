"""What a device's results are held to."""

from dataclasses import dataclass

from refutil.tflite.profiles import check_profile


@dataclass(frozen=True)
class Standard:
    """With a `profile`, only its rules pass."""

    profile: str | None = None

    def __post_init__(self) -> None:
        if self.profile is not None:
            check_profile(self.profile)
