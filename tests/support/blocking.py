"""A fake entailment model that blocks, for tests of scheduling and shutdown."""

import threading

from . import fakes


class BlockingEntailer(fakes.Entailer):
    """Records each batch, and blocks until `unblock` is set."""

    def __init__(self):
        super().__init__()
        self.batches, self.unblock = [], threading.Event()

    def entail(self, pairs):
        self.batches.append(pairs)
        assert self.unblock.wait(30)
        return super().entail(pairs)
