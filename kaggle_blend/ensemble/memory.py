"""Refusing a blend that cannot fit, before anything is loaded."""

from pathlib import Path

import psutil

from kaggle_blend.errors import BlendError

# psutil reports the host's memory, and a container may be allowed less.
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    texts = [path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if path.is_file()]
    limits = [int(text) - psutil.Process().memory_info().rss for text in texts if text.isdigit()]
    return min([psutil.virtual_memory().available, *limits])


def check_memory(shape: tuple[int, int, int], item_bytes: int, meta_learner: bool, loaded: bool = False) -> None:
    models, columns, rows = shape
    matrices = models * columns * rows * item_bytes * ((not loaded) + 3 * meta_learner)
    # The last term is the folds' model-by-model matrices.
    needed = matrices + rows * (60 + 40 * columns) + 320 * models**2
    available = available_bytes()
    if needed > available:
        lighter = ""
        if meta_learner:
            lighter = ", choose a method that is not a meta-learner"
        raise BlendError(
            f"Blending {models:,} models of {rows:,} rows needs about {needed / 1e9:.1f} GB, and "
            f"{available / 1e9:.1f} GB is free. Choose about {models * available // needed:,} models with --models "
            f"or --exclude{lighter}, or blend them in groups with --save and then blend those."
        )
