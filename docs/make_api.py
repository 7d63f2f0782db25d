"""Write docs/api.md from the numpydoc docstrings of the public interface.

python docs/make_api.py
"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import kaggle_blend as kb

PAGE = Path(__file__).with_name("api.md")
FIRST = ["init", "Competition", "blend", "load_blend", "Blend"]
# The methods of the other classes are the engine's, and are not public.
WITH_MEMBERS = ("Competition", "Blend", "Gain", "Fold", "Metric")
INTRODUCTION = """\
# API reference

`python docs/make_api.py` makes this page from the docstrings, so edit those.

In the examples, `kb` is `kaggle_blend`, `np` is NumPy, and `comp` is a competition in `data/` with a yes/no target `y`,
300 train rows and 100 test rows. It has three models, `a`, `b` and `c`, whose predictions are also in the dicts `oof`
and `test`."""


def members(name: str) -> dict[str, object]:
    own = vars(getattr(kb, name)) if name in WITH_MEMBERS else {}
    return {f"{name}.{key}": part for key, part in own.items() if key[0] != "_" and hasattr(part, "__get__")}


def signature(name: str, part: object) -> str:
    """Without annotations, whose text depends on the libraries' versions."""
    own = [one for one in inspect.signature(part).parameters.values() if one.name != "self"]
    text = str(inspect.Signature([one.replace(annotation=one.empty) for one in own]))
    text = name + text.replace("<factory>", "...").replace("'", '"')
    return "\n    ".join(line.strip() for line in re.findall(r".{1,100}(?:, |$)", text))


def described(body: str) -> Iterator[tuple[str, str, str]]:
    """The names, the type and the meaning of each item of a section."""
    for item in re.split(r"\n(?=\S)", body):
        head, _, meaning = item.partition("\n")
        names, _, kind = head.partition(" : ")
        yield names, kind, " ".join(meaning.split())


def section(heading: str, body: str) -> str:
    if heading == "Examples":
        return f"```pycon\n{body}\n```"
    if heading == "Returns":
        return " ".join(
            f"Returns `{name}`{kind and f' ({kind})'}. {text}".strip() for name, kind, text in described(body)
        )
    rows = [f"| {heading.removesuffix('s')} | Type | Meaning |", "|---|---|---|"]
    for names, kind, meaning in described(body):
        cells = [", ".join(f"`{name}`" for name in names.split(", ")), kind, meaning]
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(rows)


def entry(name: str, part: object) -> Iterator[str]:
    summary, *rest = re.split(r"\n\n(\w+)\n-{3,}\n", inspect.getdoc(part).replace("``", "`"))
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    yield f"### {name}" if "." in name else f"## {name}"
    if inspect.isfunction(part) or "Parameters" in sections:
        yield f"```text\n{signature(name if '.' in name else f'kb.{name}', part)}\n```"
    yield summary
    for heading, body in sections.items():
        yield section(heading, body)


def page() -> str:
    names = [*FIRST, *(name for name in kb.__all__ if name not in FIRST)]
    contents, blocks, anchors = ["| Name | What it is |", "|---|---|"], [], []
    for name in names:
        part = getattr(kb, name)
        # GitHub numbers the second of two headings that differ only in case.
        anchor = name.lower() + ("-1" if name.lower() in anchors else "")
        anchors.append(anchor)
        contents.append(f"| [`{name}`](#{anchor}) | {re.split(r'(?<=[.]) ', part.__doc__.splitlines()[0])[0]} |")
        blocks += entry(name, part)
        if own := members(name):
            links = (f"[`{key.partition('.')[2]}`](#{key.lower().replace('.', '')})" for key in own)
            blocks.append(f"Members: {', '.join(links)}.")
        for key, member in own.items():
            blocks += entry(key, member)
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
