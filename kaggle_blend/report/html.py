"""The report: one HTML file that needs no network."""

import base64
import io
import warnings
from collections.abc import Iterator

from kaggle_blend.report.display import Table, as_html
from kaggle_blend.report.plots import PLOTS, PlotData


def _pictures(subject: PlotData) -> Iterator[tuple[str, str]]:
    from matplotlib.figure import Figure

    missing = {"weights": subject.weights is None, "distributions": subject.test is None}
    for kind, plot in PLOTS.items():
        if not missing.get(kind):
            figure = Figure((6.4, 4.6), layout="constrained")
            plot(subject, ax := figure.subplots())
            with warnings.catch_warnings():
                # The tables show any name in full; a plot's font may lack some of its letters.
                warnings.filterwarnings("ignore", "Glyph")
                figure.savefig(png := io.BytesIO(), format="png", dpi=150, facecolor="white")
            yield ax.get_title("left"), base64.b64encode(png.getvalue()).decode()


def render_page(headline: str, answer: list[Table], models: Table, findings: Table, subject: PlotData) -> str:
    from jinja2 import Environment, PackageLoader

    template = Environment(loader=PackageLoader("kaggle_blend.report", "."), autoescape=True).get_template("page.html")
    return template.render(
        headline=headline,
        answer=as_html(answer),
        models=as_html([models]),
        pictures=list(_pictures(subject)),
        findings=as_html([findings]),
    )
