"""Mirror images of experience, for an environment that looks the same in one (Mittal et al., arXiv 2403.04359)."""

from collections.abc import Mapping

import numpy as np

from trundle.core.portable import Array
from trundle.learn.batches import reflect


class Mirror:
    """Made from a vector environment's `metadata["mirror"]`: (order, signs, shifts), for "action" and each input."""

    def __init__(self, reflections: Mapping[str, tuple[Array, Array, Array]]) -> None:
        self._reflections = {
            name: (order.astype(np.uint32), signs.astype(np.float32), shifts.astype(np.float32))
            for name, (order, signs, shifts) in reflections.items()
        }

    def reflect(self, name: str, batch: Array) -> Array:
        images = np.empty(batch.shape, np.float32)
        reflect(batch.reshape(len(batch), -1), *self._reflections[name], images.reshape(len(batch), -1))
        return images

    def observations(self, obs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: self.reflect(name, part) for name, part in obs.items()}
