"""Overall progress through a sequence of steps of unequal cost."""

from model.progress import Progress


class WeightedProgress:
    """Reports a non-decreasing fraction of `total_cost`. Costs are in any one unit."""

    def __init__(self, progress: Progress, total_cost: float) -> None:
        self._progress = progress
        self._total_cost = total_cost
        self._started_cost = 0.0

    def begin_step(self, stage: str, cost: float) -> Progress:
        """Report the start of a step, and return a callback for the progress within it."""
        start = self._started_cost
        self._started_cost += cost

        def report_step_progress(_: str, fraction: float) -> None:
            self._progress(stage, min((start + cost * fraction) / self._total_cost, 1.0))

        report_step_progress(stage, 0.0)
        return report_step_progress

    def finish(self) -> None:
        """Report completion."""
        self._progress("Done", 1.0)
