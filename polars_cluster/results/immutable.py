"""The base of everything that a public function returns."""

from typing import NoReturn


class Immutable:
    """Each member is a new frame, so changing one changes nothing else."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")
