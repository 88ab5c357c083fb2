"""Mirror images of experience, for an environment that looks the same in one (Mittal et al., arXiv 2403.04359)."""

from collections.abc import Mapping

import numpy as np

from trundle.sim.portable import Array


class Mirror:
    """Made from a vector environment's `metadata["mirror"]`: an (order, signs) for "action" and each observation."""

    def __init__(self, reflections: Mapping[str, tuple[Array, Array]]) -> None:
        self._reflections = {name: (order, signs.astype(np.float32)) for name, (order, signs) in reflections.items()}

    def reflect(self, name: str, batch: Array) -> Array:
        order, signs = self._reflections[name]
        return batch.take(order, axis=-1, mode="clip") * signs  # Unchecked indices are quicker.

    def observations(self, obs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self.reflect(name, part) for name, part in obs.items()}
