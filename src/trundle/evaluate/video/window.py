"""Episodes in a pygame window, driven by a policy or by the arrow keys."""

import os
from collections.abc import Callable
from typing import Any

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.evaluate.video.screen import Screen
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Driver

_FPS = 60


class Window:
    """`instead` tells the user what to do where no window can open."""

    def __init__(self, title: str, instead: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        try:
            import pygame
        except ImportError:
            raise UserError(f"A window needs pygame; run `pip install pygame-ce`{instead}.") from None
        self._pygame, self._title = pygame, title
        try:
            pygame.display.init()
            self._unseen = pygame.display.get_driver() in ("offscreen", "dummy")  # What SDL falls back to.
        except pygame.error:
            self._unseen = True
        if self._unseen and not (pygame.display.get_init() and os.environ.get("SDL_VIDEODRIVER")):
            self.close()
            raise UserError(f"There is no display to open a window on; run this on a desktop{instead}.")

    def close(self) -> None:
        self._pygame.display.quit()

    def arrows(self) -> tuple[int, int]:
        """Forward and left, each -1, 0 or 1."""
        pygame = self._pygame
        held = pygame.key.get_pressed()
        return held[pygame.K_UP] - held[pygame.K_DOWN], held[pygame.K_LEFT] - held[pygame.K_RIGHT]

    def run(
        self,
        simulator: Simulator[Any],
        make_driver: Callable[[Simulator[Any]], Driver],
        episode: int,
        speed: float,
        width: int | None = None,
        wait_for_arrow: bool = False,
    ) -> None:
        """Show episodes until the window is closed. One that nobody can see closes after the first."""
        pygame, step_s = self._pygame, simulator.step_s / speed
        while True:
            simulator.start(first_episode=episode)
            driver, screen = make_driver(simulator), Screen(simulator, width)
            pygame.display.set_caption(f"{self._title}, episode {episode}")
            clock, key = pygame.time.Clock(), None
            paused, owed_s, stale = wait_for_arrow and not self._unseen, 0.0, True
            while key not in (pygame.K_r, pygame.K_n):
                if stale or key is not None:
                    self._show(screen.frame("" if not paused else "press an arrow key" if wait_for_arrow else "paused"))
                if self._unseen and simulator.outcome[0] != RUNNING:
                    return
                if (key := self._key()) == pygame.K_ESCAPE:
                    return
                paused = not paused if key == pygame.K_SPACE else paused and not any(self.arrows())
                # A slow machine plays slower, rather than ever further behind.
                owed_s += min(clock.tick(_FPS) / 1000, 0.1) * (not paused)
                stale = False
                while owed_s >= step_s and simulator.outcome[0] == RUNNING:
                    simulator.step(driver(simulator))
                    owed_s, stale = owed_s - step_s, True
            episode += key == pygame.K_n

    def _key(self) -> int | None:
        """The next key pressed. Closing the window is Esc, and uncovering it is a key that does nothing."""
        pygame = self._pygame
        while (event := pygame.event.poll()).type != pygame.NOEVENT:
            if event.type == pygame.QUIT:
                return pygame.K_ESCAPE
            if event.type in (pygame.KEYDOWN, pygame.WINDOWEXPOSED):
                return getattr(event, "key", pygame.K_UNKNOWN)
        return None

    def _show(self, frame: Array) -> None:
        pygame, size = self._pygame, frame.shape[1::-1]
        surface = pygame.display.get_surface()
        if surface is None or surface.get_size() != size:
            surface = pygame.display.set_mode(size)
        surface.blit(pygame.image.frombuffer(frame.tobytes(), size, "RGB"), (0, 0))
        pygame.display.flip()
