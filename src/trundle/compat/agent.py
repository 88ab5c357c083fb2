"""The original's agent. The update is `learn.sac.update`, run on users' own networks, buffer and optimisers."""

import math
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from trundle.compat import mixed
from trundle.compat.aliases import Act, DeviceLike, Obs, ObsBatch, PathLike
from trundle.compat.buffer import BaseBuffer, DefaultBuffer, Movable, Transition
from trundle.compat.networks import Exported, check_networks, choose, default_networks
from trundle.core.errors import UserError
from trundle.core.files import replacing
from trundle.core.portable import Array
from trundle.learn.checkpoint import load_checkpoint, save_checkpoint
from trundle.learn.export import trace
from trundle.learn.learner import check_weights
from trundle.learn.sac.replay import Batch
from trundle.learn.sac.update import Autograd, OptimiserSteps, update
from trundle.learn.spaces import action_bounds

_FIGURES = ("q_loss", "actor_loss", "alpha_loss", "q", "alpha")


class _Engine(Autograd):
    def sample(self, obs: Any, noise: Array) -> tuple[Tensor, Tensor]:
        """The actor draws its own noise, so that a user's `forward` is what trains."""
        action, log_density = self._actor(obs)
        return action, log_density.reshape(-1)


class _Networks(NamedTuple):
    modules: nn.ModuleDict
    """actor, critic and target."""
    optimisers: dict[str, torch.optim.Optimizer]
    """actor, critic and alpha."""


class SAC_Agent(Movable):
    """Soft actor-critic with a learned temperature. `env` needs only its two spaces. Actions are in [-1, 1]."""

    def __init__(
        self,
        env: Any,
        *,
        gamma: float = 0.99,
        alpha: float = 0.2,
        batch_size: int = 128,
        update_after: int = 1000,
        lr_decay_period: int | None = None,
        lr_critic: float = 1e-3,
        lr_actor: float = 1e-3,
        tau: float = 0.005,
        q_loss_cls: type[nn.Module] = nn.MSELoss,
        grad_clip: float | None = None,
        adaptive_alpha: bool = True,
        target_entropy: float | None = None,
        lr_alpha: float = 1e-3,
        alpha_optim_cls: Any = torch.optim.Adam,
        device: DeviceLike | None = None,
    ) -> None:
        self.obs_space, self.act_space = env.observation_space, env.action_space
        self.num_actions = action_bounds(self.act_space)[0].size
        if alpha < 0 or (adaptive_alpha and alpha == 0):
            raise UserError(f"alpha cannot be {alpha}; give more than 0, or 0 with adaptive_alpha=False.")
        self.gamma, self.tau, self.batch_size, self.update_after = gamma, tau, int(batch_size), int(update_after)
        self.lr_actor, self.lr_critic, self.lr_decay_period = lr_actor, lr_critic, lr_decay_period
        self.q_loss, self.grad_clip, self.adaptive_alpha = q_loss_cls(), grad_clip, adaptive_alpha
        self.target_entropy = -self.num_actions if target_entropy is None else target_entropy
        self.log_alpha = nn.Parameter(torch.tensor(alpha, dtype=torch.float64).log())
        self.log_alpha.grad = torch.zeros_like(self.log_alpha)
        self._alpha_optimiser = alpha_optim_cls([self.log_alpha], lr=lr_alpha)
        self.learn_counter = 0
        self.buffer: BaseBuffer = DefaultBuffer(self.obs_space, self.num_actions)
        self.device = self.buffer.device = device or ("cuda" if torch.cuda.is_available() else "cpu")

    def set_buffer(self, buffer: BaseBuffer) -> None:
        self.buffer = buffer
        buffer.to(self.device)

    def set_nn(
        self,
        actor: nn.Module,
        critic: nn.Module,
        *,
        actor_optim_cls: Any = torch.optim.Adam,
        critic_optim_cls: Any = torch.optim.Adam,
        copy: bool = True,
    ) -> None:
        """Tries the networks on `state_to_tensor` of an observation, so call `set_buffer` first."""
        actor, critic = ((deepcopy(net) if copy else net).to(self.device).eval() for net in (actor, critic))
        check_networks(actor, critic, self._example(), self.num_actions)
        target = deepcopy(critic).requires_grad_(False)
        self._networks = _Networks(
            nn.ModuleDict({"actor": actor.train(), "critic": critic.train(), "target": target}),
            {
                "actor": actor_optim_cls(actor.parameters(), lr=self.lr_actor),
                "critic": critic_optim_cls(critic.parameters(), lr=self.lr_critic),
                "alpha": self._alpha_optimiser,
            },
        )

    @cached_property
    def _networks(self) -> _Networks:
        """The default ones, if they are needed before `set_nn` is called."""
        self.set_nn(*default_networks(self._example(), self.num_actions), copy=False)
        return self._networks

    def _example(self) -> ObsBatch:
        """A batch of 2. The spaces are copied, so that their own random streams stay as they are."""
        spaces = deepcopy(mixed.parts(self.obs_space))
        one = self.state_to_tensor(mixed.rebuild(self.obs_space, (space.sample() for space in spaces)))
        return mixed.rebuild(one, (torch.cat([part, part]) for part in mixed.parts(one)))

    @property
    def actor(self) -> nn.Module:
        return self._networks.modules["actor"]

    @property
    def q_critic(self) -> nn.Module:
        return self._networks.modules["critic"]

    @property
    def alpha(self) -> float:
        return math.exp(self.log_alpha.item())

    def to(self, device: DeviceLike) -> Self:
        self.buffer.to(device)
        if "_networks" in vars(self):
            self._networks.modules.to(device)
            for optimiser in self._networks.optimisers.values():
                optimiser.load_state_dict(optimiser.state_dict())  # Moves its moments to the parameters' device.
        return super().to(device)

    def state_to_tensor(self, state: Obs) -> ObsBatch:
        return self.buffer.state_to_tensor(state, use_rnn=False)

    def replay_memory(self, batch_size: int, **kwargs: Any) -> dict[str, Any]:
        return self.buffer.sample(batch_size, **kwargs)

    @property
    def buffer_len(self) -> int:
        return len(self.buffer)

    @property
    def use_per(self) -> bool:
        return self.buffer.is_per

    @torch.no_grad()
    def select_action(self, state: Obs, *, deterministic: bool = False, **kwargs: Any) -> Act:
        """Calls the actor's `act`, if it has one. `kwargs` are for subclasses, as in the original."""
        act = getattr(self.actor, "act", None)
        if act is None or isinstance(act, nn.Module):  # `act` is also a common name for an activation layer.
            act = partial(choose, self.actor)
        return np.reshape(act(self.state_to_tensor(state), deterministic), self.act_space.shape)

    def random_action(self) -> Act:
        return (2 * torch.rand(self.act_space.shape) - 1).numpy()

    def store_memory(self, transition: Transition, terminal: bool | None = None, **kwargs: Any) -> None:
        self.buffer.push(transition, terminal, **kwargs)

    def learn(self, **kwargs: Any) -> dict[str, float | None]:
        """One update. `kwargs`, such as `rate`, go to the buffer's `sample`."""
        if self.buffer_len < max(self.batch_size, self.update_after):
            return dict.fromkeys(_FIGURES)
        (modules, optimisers), log_alpha = self._networks, self.log_alpha.item()
        metrics, errors = update(
            _Engine(modules["actor"], modules["critic"], modules["target"], None if self.use_per else self.q_loss),
            OptimiserSteps(self._step_critic, optimisers["actor"].step, self._step_alpha),
            self.log_alpha,
            self._batch(self.replay_memory(self.batch_size, **kwargs)),
            np.empty((2, 0)),
            self.target_entropy,
            self.tau,
        )
        if self.use_per:
            self.buffer.update_priorities(errors)
        self.learn_counter += 1
        if self.lr_decay_period:
            for optimiser in optimisers.values():
                for group in optimiser.param_groups:
                    group["lr"] = optimiser.defaults["lr"] * max(
                        1 - 0.9 * self.learn_counter / self.lr_decay_period, 0.1
                    )
        alpha_loss = log_alpha * (metrics.entropy - self.target_entropy) if self.adaptive_alpha else None
        values = metrics.critic_loss, metrics.actor_loss, alpha_loss, metrics.value, self.alpha
        return dict(zip(_FIGURES, values, strict=True))

    def _batch(self, sample: dict[str, Any]) -> Batch:
        keys = ["s", "a", "r", "s_", "done", *["IS_weight"] * bool(self.use_per)]
        if missing := [key for key in keys if key not in sample]:
            raise UserError(f"The buffer's sample has no '{missing[0]}'; return the keys {', '.join(keys)}.")
        reward, done, weight = (
            torch.as_tensor(part, dtype=torch.float32, device=self.device).reshape(-1)
            for part in (sample["r"], sample["done"], sample["IS_weight"] if self.use_per else 1.0)
        )
        # Twice the weight: the original adds the two critics' losses, where the engine takes their mean.
        return Batch(sample["s"], sample["a"].flatten(1), reward, sample["s_"], self.gamma * (1 - done), 2 * weight)

    def _step_critic(self) -> None:
        if not nn.utils.clip_grad_norm_(self.q_critic.parameters(), self.grad_clip or math.inf).isfinite():
            raise UserError("The loss became NaN or infinite; check the stored transitions, or lower lr_critic.")
        self._networks.optimisers["critic"].step()

    def _step_alpha(self) -> None:
        if self.adaptive_alpha:
            self._alpha_optimiser.step()

    def save(self, data_dir: PathLike) -> None:
        """Networks, optimisers, temperature, torch's random stream, and whatever the buffer's `save` writes."""
        modules, optimisers = self._networks
        state = {
            "networks": modules.state_dict(),
            "optimisers": {name: optimiser.state_dict() for name, optimiser in optimisers.items()},
            "log_alpha": self.log_alpha.item(),
            "updates": self.learn_counter,
            "random": torch.get_rng_state(),
        }
        Path(data_dir, "buffer").mkdir(parents=True, exist_ok=True)
        self.buffer.save(Path(data_dir, "buffer"))
        save_checkpoint(Path(data_dir, "agent.pt"), state)

    def load(self, data_dir: PathLike) -> None:
        """Call after the same `set_buffer` and `set_nn` as the saved agent had."""
        state, (modules, optimisers) = load_checkpoint(Path(data_dir, "agent.pt")), self._networks
        check_weights(modules, state["networks"])
        self.buffer.load(Path(data_dir, "buffer"))
        modules.load_state_dict(state["networks"])
        for name, optimiser in optimisers.items():
            optimiser.load_state_dict(state["optimisers"][name])
        self.log_alpha.data.fill_(state["log_alpha"])
        self.learn_counter = state["updates"]
        torch.set_rng_state(state["random"])

    def export(
        self,
        file: PathLike,
        map_device: DeviceLike = "cpu",
        use_stochastic_policy: bool = True,
        output_logprob: bool = False,
    ) -> None:
        """Write the actor as ONNX. Such a file has no device, so `map_device` changes nothing."""
        example = self._example()
        module = Exported(self.actor, example, use_stochastic_policy, output_logprob).eval()
        inputs = tuple(part.cpu() for part in mixed.parts(example))
        graph = trace(module, inputs, mixed.input_names(example), output_logprob)
        with replacing(Path(file).with_suffix(".onnx")) as temporary:
            temporary.write_bytes(graph.SerializeToString())
