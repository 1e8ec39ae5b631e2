"""What all figures share: panels, colours, the legend and the caption."""

import io
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchsuite.analysis.groups import Group, by_task, split
from benchsuite.errors import BadInput, suggest

# Okabe and Ito's colours, which stay distinct under all common kinds of colour blindness. Their yellow is too pale for
# lines.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.")
GREY = "#BBBBBB"
MOST_NAMED = 14
STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "pdf.fonttype": 42,
    "text.usetex": False,
}


class PaperFigure(Figure):
    """It saves without Type 3 fonts, which publishers refuse, and shows in a notebook without pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def literal(text: object, width: int = 70) -> str:
    """Users' text, wrapped, and never read as TeX maths."""
    return textwrap.fill(str(text), width, break_on_hyphens=False).replace("$", r"\$")


@dataclass
class Canvas:
    """The options that every kind of plot takes. `labels`, `order` and `colors` go by the labels in `summary()`."""

    ax: Any = None
    labels: Mapping[str, str] | None = None
    order: Sequence[str] | None = None
    colors: Mapping[str, Any] | Sequence[Any] | None = None
    size: tuple[float, float] | None = None
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    caption: str | None = None
    cautions: Sequence[str] = field(default=(), init=False)
    """Sentences that end the figure's own caption."""

    def arrange(self, groups: Iterable[Group], most: int | None = MOST_NAMED) -> list[str]:
        """All labels, in order.

        Each gets one style for all panels; past `most`, only the leaders or those in `order` do.
        """
        groups = list(groups)
        labels = list(dict.fromkeys(group.label for group in groups))
        for label in [
            *(self.order or ()),
            *(self.labels or ()),
            *(self.colors if isinstance(self.colors, Mapping) else ()),
        ]:
            if label not in labels:
                raise BadInput(f"No variant is labelled {label!r}. {suggest(label, labels)}")
        labels = named = list(dict.fromkeys([*(self.order or ()), *labels]))
        if most and len(labels) > most:
            places = dict.fromkeys(labels, 0.0)
            for members in by_task(groups).values():
                for place, group in enumerate(sorted(members, key=lambda group: group.merit), 1):
                    places[group.label] += place / len(members)
            named = list(self.order or sorted(labels, key=lambda label: -places[label])[: len(COLORS)])
        palette = self.colors if self.colors and not isinstance(self.colors, Mapping) else COLORS
        self.styles = {
            label: {"color": color, "linestyle": dash}
            for label, (dash, color) in zip(named, cycle(product(DASHES, palette)))
        }
        for label, color in self.colors.items() if isinstance(self.colors, Mapping) else ():
            self.styles[label] = {"color": color, "linestyle": "-"}
        self.unnamed = len(labels) - len(self.styles)
        return labels

    @property
    def is_crowded(self) -> bool:
        """With more variants than colours, nobody could tell whose band is whose."""
        return bool(self.unnamed) or len(self.styles) > len(COLORS)

    def style(self, label: str) -> dict[str, Any]:
        return self.styles.get(label, {"color": GREY, "linestyle": "-", "linewidth": 0.7, "zorder": 1})

    def band(self, panel: Axes, label: str, x: Any, low: Any, high: Any, **options: Any) -> None:
        """Under all lines, and so faint that the lines still show where every band overlaps."""
        alpha = min(0.18, 0.45 / len(self.styles))
        panel.fill_between(x, low, high, color=self.style(label)["color"], alpha=alpha, linewidth=0, **options)

    def name(self, label: str) -> str:
        return (self.labels or {}).get(label, label)

    def panels(
        self,
        titles: Sequence[str],
        width: float = 4.2,
        height: float = 3.0,
        margin: float = 0.0,
        share_rows: bool = False,
        notes: float = 0.0,
    ) -> list[Axes]:
        """`margin` is the inches that row labels need, and `notes` those that text beside each panel does."""
        if self.ax is not None:
            axes = list(np.ravel(self.ax))
            if len(axes) < len(titles):
                raise BadInput(
                    f"This plot has {len(titles)} panels ({', '.join(titles)}). "
                    "Pass that many axes, or filter the results."
                )
            self.figure: Figure = axes[0].get_figure(root=True)
            self.panel_width: float = axes[0].get_position().width * self.figure.get_figwidth()
        else:
            columns = (
                len(titles) if len(titles) <= 3 else 2 if len(titles) == 4 else 3 if len(titles) in (5, 6, 9) else 4
            )
            rows = math.ceil(len(titles) / columns)
            size = self.size or (max((width + notes) * columns + margin, 6.0), height * rows + 0.6)
            self.panel_width = (size[0] - margin) / columns - notes
            self.figure = PaperFigure(size, layout="constrained")
            axes = list(self.figure.subplots(rows, columns, squeeze=False, sharey=share_rows).ravel())
            for spare in axes[len(titles) :]:
                spare.remove()
            if self.title:
                self.figure.suptitle(literal(self.title))
        self.axes: list[Axes] = axes[: len(titles)]
        for panel, title in zip(self.axes, titles):
            panel.set_title(literal(self.title if self.ax is not None and self.title else title, 44))
        return self.axes

    def finish(self, xlabel: str, ylabel: str, caption: str, legend: Mapping[str, str] | None = None) -> None:
        """`legend` maps each label to what follows its name."""
        caption = " ".join([caption, *self.cautions]) if self.caption is None else self.caption
        letters = max(16, int(13 * self.panel_width))  # so that a label keeps clear of its neighbour's
        for panel in self.axes:
            panel.set_xlabel(literal(self.xlabel or xlabel, letters))
            place = panel.get_subplotspec()
            if self.ax is not None or place is None or place.is_first_col():
                panel.set_ylabel(literal(self.ylabel or ylabel))
        named = [label for label in self.styles if label in legend] if legend else []
        handles = [Line2D([], [], **self.style(label)) for label in named]
        texts = [literal(f"{self.name(label)}{legend[label]}", 90) for label in named if legend]
        if legend and self.unnamed:
            handles, texts = [*handles, Line2D([], [], color=GREY)], [*texts, f"{self.unnamed} other variants"]
        if self.ax is not None:
            holder, width = self.axes[0], self.panel_width
            holder.annotate(
                literal(caption, int(width * 19)),
                (0.5, 0),
                xycoords=holder.xaxis.label,
                xytext=(0, -4),
                textcoords="offset points",
                ha="center",
                va="top",
                size=7,
                color="#555555",
            )
            box = holder.legend(handles, ["."] * len(texts)) if texts else None
        else:
            # The legend carries the caption as its title, so that the layout makes room for both.
            width = self.figure.get_figwidth()
            longest = max((len(line) for text in texts for line in text.splitlines()), default=1)
            columns = max(1, min(len(texts), int(width / (0.06 * longest + 0.6))))
            caption = literal(caption, int(width * 18))
            box = self.figure.legend(
                handles or [Line2D([], [], alpha=0)],
                ["."] * len(texts) or [""],
                loc="outside lower center",
                ncols=columns,
                title=caption,
                title_fontsize=7,
            )
            box.get_title().set(color="#555555", multialignment="center")
            if not self.size:
                lines = math.ceil(sum(text.count("\n") + 1 for text in texts) / columns) + caption.count("\n")
                self.figure.set_figheight(self.figure.get_figheight() + 0.17 * lines)
        for entry, text in zip(
            box.get_texts() if box else (), texts
        ):  # set now, as a legend drops names that start with "_"
            entry.set_text(text)

    def counts(self, groups: Iterable[Group]) -> dict[str, str]:
        """For the legend: each label's number of runs, per panel where they differ."""
        texts = {
            label: [group.count_text() for group in members]
            for label, members in split(groups, lambda group: group.label).items()
        }
        return {label: f" ({parts[0] if len(set(parts)) == 1 else '; '.join(parts)})" for label, parts in texts.items()}
