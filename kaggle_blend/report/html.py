"""The report: one HTML file that needs no network."""

from collections.abc import Sequence
from functools import partial

from kaggle_blend.report.display import Table, as_html
from kaggle_blend.report.plots import PLOTS, PlotData
from kaggle_blend.report.sections import Drawing, Section, pictures


def _own_plots(subject: PlotData) -> list[Drawing]:
    no_drop_one = len(subject.dataset.names) > 1 and subject.drop_one().isna().all()
    missing = {"weights": subject.weights is None, "distributions": subject.test is None, "drop_one": no_drop_one}
    return [partial(plot, subject) for kind, plot in PLOTS.items() if not missing.get(kind)]


def render_page(
    headline: str,
    answer: list[Table],
    models: Sequence[Table],
    findings: Table,
    subject: PlotData | None,
    leaderboard: Sequence[Table] = (),
    more_plots: Sequence[Drawing] = (),
    why_no_plots: str = "",
    sections: Sequence[Section] = (),
) -> str:
    from jinja2 import Environment, PackageLoader

    template = Environment(loader=PackageLoader("kaggle_blend.report", "."), autoescape=True).get_template("page.html")
    return template.render(
        headline=headline,
        why_no_plots=why_no_plots,
        answer=as_html(answer),
        models=as_html(models),
        pictures=list(pictures([*more_plots, *(_own_plots(subject) if subject else ())])),
        sections=[(section.title, as_html(section.tables), list(pictures(section.plots))) for section in sections],
        leaderboard=as_html(leaderboard) if leaderboard else "",
        findings=as_html([findings]),
    )
