"""The kinds of panel on the dashboard, in one style."""

from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode

DATASOURCE = styles.DataSourceRef(type_val="prometheus", uid="${datasource}")
Queries = dict[str, str]  # legend -> PromQL


def figure(title: str, description: str, unit: str, queries: Queries, *limits: float) -> stat.Panel:
    """The present value. It turns orange at the first limit and red at the second."""
    steps = [model.Threshold(value=None, color="green" if limits else "text")]
    colours = ("orange", "red")[2 - len(limits) :]
    steps += [model.Threshold(*step) for step in zip(limits, colours, strict=True)]
    # Instant queries: over a range, the last value of a cell that went silent would stay up.
    panel: stat.Panel = _filled(stat.Panel(), title, description, queries, instant=True)
    return (
        panel.span(4)
        .height(5)
        .unit(unit)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .color_mode(styles.BigValueColorMode.VALUE)
        .text_mode(styles.BigValueTextMode.VALUE_AND_NAME)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def graph(
    title: str, description: str, unit: str, queries: Queries, span: int = 8
) -> timeseries.Panel:
    panel: timeseries.Panel = _filled(timeseries.Panel(), title, description, queries)
    return (
        panel.span(span)
        .height(8)
        .unit(unit)
        .axis_soft_min(0)
        .show_points(styles.VisibilityMode.NEVER)
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(styles.LegendDisplayMode.LIST)
            .placement(styles.LegendPlacement.BOTTOM)
        )
    )


def shares(title: str, description: str, queries: Queries) -> heatmap.Panel:
    """A row for each series. Grafana sorts rows whose legends are numbers."""
    panel: heatmap.Panel = _filled(heatmap.Panel(), title, description, queries)
    return (
        panel.span(24)
        .height(9)
        .calculate(False)
        .max_data_points(120)
        .rows_frame(heatmap.RowsHeatmapOptions().layout(styles.HeatmapCellLayout.UNKNOWN))
        .cell_values(heatmap.CellValues().unit("percentunit"))
        .color(
            heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Viridis").steps(64)
        )
    )


def _filled(
    panel: Any, title: str, description: str, queries: Queries, instant: bool = False
) -> Any:
    for index, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend)
        query.ref_id(chr(ord("A") + index))
        panel.with_target(query.instant() if instant else query.range())
    return panel.title(title).description(description).datasource(DATASOURCE)
