"""The report: one HTML file that needs no network."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from kaggle_blend.report.display import Table, as_html
from kaggle_blend.report.plots import PLOTS, PlotData

# Draws on one matplotlib Axes.
Drawing = Callable[[Any], object]


def _own_plots(subject: PlotData) -> list[Drawing]:
    no_drop_one = len(subject.dataset.names) > 1 and subject.drop_one().isna().all()
    missing = {"weights": subject.weights is None, "distributions": subject.test is None, "drop_one": no_drop_one}
    return [partial(plot, subject) for kind, plot in PLOTS.items() if not missing.get(kind)]


def _pictures(subject: PlotData | None, more: Sequence[Drawing]) -> Iterator[tuple[str, str]]:
    from matplotlib.figure import Figure

    for draw in (*more, *(_own_plots(subject) if subject else ())):
        figure = Figure((6.4, 4.6), layout="constrained")
        draw(ax := figure.subplots())
        with warnings.catch_warnings():
            # The tables show any name in full; a plot's font may lack some of its letters.
            warnings.filterwarnings("ignore", "Glyph")
            figure.savefig(png := io.BytesIO(), format="png", dpi=150, facecolor="white")
        yield ax.get_title("left"), base64.b64encode(png.getvalue()).decode()


def render_page(
    headline: str,
    answer: list[Table],
    models: Sequence[Table],
    findings: Table,
    subject: PlotData | None,
    leaderboard: Sequence[Table] = (),
    more_plots: Sequence[Drawing] = (),
    why_no_plots: str = "",
) -> str:
    from jinja2 import Environment, PackageLoader

    template = Environment(loader=PackageLoader("kaggle_blend.report", "."), autoescape=True).get_template("page.html")
    return template.render(
        headline=headline,
        why_no_plots=why_no_plots,
        answer=as_html(answer),
        models=as_html(models),
        pictures=list(_pictures(subject, more_plots)),
        leaderboard=as_html(leaderboard) if leaderboard else "",
        findings=as_html([findings]),
    )
