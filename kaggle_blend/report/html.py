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


def _pictures(subject: PlotData, more: Sequence[Drawing]) -> Iterator[tuple[str, str]]:
    from matplotlib.figure import Figure

    missing = {"weights": subject.weights is None, "distributions": subject.test is None}
    own: list[Drawing] = [partial(plot, subject) for kind, plot in PLOTS.items() if not missing.get(kind)]
    for draw in (*more, *own):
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
    models: Table,
    findings: Table,
    subject: PlotData,
    leaderboard: Sequence[Table] = (),
    more_plots: Sequence[Drawing] = (),
) -> str:
    from jinja2 import Environment, PackageLoader

    template = Environment(loader=PackageLoader("kaggle_blend.report", "."), autoescape=True).get_template("page.html")
    return template.render(
        headline=headline,
        answer=as_html(answer),
        models=as_html([models]),
        pictures=list(_pictures(subject, more_plots)),
        leaderboard=as_html(leaderboard) if leaderboard else "",
        findings=as_html([findings]),
    )
