"""The throughput figures as a bar chart: a band for each workload, a column for each database, one scale."""

from html import escape

from tests.benchmarks.results import OURS

# Middle tones and no background, so that it reads on a light page and on a dark one.
TEXT, OUR_BAR, PEER_BAR = "#737c88", "#2f81f7", "#8b949e"
NAME_WIDTH, LONGEST_BAR, COLUMN, LINE, TOP = 82, 240, 400, 17, 50


def svg(rows):
    databases = list(dict.fromkeys(row.database for row in rows))
    fastest = max(row.rate(engine) for row in rows for engine in row.rates)
    parts = [
        text(COLUMN * column, 18, f"{database}, steps a second", ' font-size="15" font-weight="600"')
        for column, database in enumerate(databases)
    ]
    top = TOP
    for workload in dict.fromkeys(row.workload for row in rows):
        band = [row for row in rows if row.workload == workload]
        for row in band:
            left = COLUMN * databases.index(row.database)
            parts.append(text(left, top, workload.name.replace("`", ""), ' font-weight="600"'))
            for line, engine in enumerate(row.rates, 1):
                parts += bar(left, top + 2 + LINE * line, engine, row.rate(engine), fastest)
        top += LINE * (2 + max(len(row.rates) for row in band))
    size = f'width="{COLUMN * len(databases)}" height="{top - LINE}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {COLUMN * len(databases)} {top - LINE}"'
        f' role="img" font-family="system-ui, sans-serif" font-size="13" fill="{TEXT}">'
    )
    return "\n".join([opening, "<title>Steps a second, by engine and workload</title>", *parts, "</svg>\n"])


def bar(left, baseline, engine, rate, fastest):
    name, colour = ("fsm-engine", OUR_BAR) if engine == OURS else (engine, PEER_BAR)
    start, length = left + NAME_WIDTH, max(1, round(LONGEST_BAR * rate / fastest))
    return [
        text(left, baseline, name),
        f'<rect x="{start}" y="{baseline - 11}" width="{length}" height="13" rx="2" fill="{colour}"/>',
        text(start + length + 6, baseline, f"{rate:,.0f}"),
    ]


def text(x, y, content, style=""):
    return f'<text x="{x}" y="{y}"{style}>{escape(content)}</text>'
