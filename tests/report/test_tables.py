import csv
import io

import pytest

from bnn_jax.report.tables import Cell, Table, rounded

NAMES = ["<script>alert(1)</script>", "a_b 5% & #1 $x$", "=1+1", " @SUM(A1)", "[x] | *y* _z_", "\\input{x}~^"]
TABLE = Table("t", "5% of\\", ["=Arm", "Gap"], [[name, Cell("−0.50", {"mean": -0.5}, "worse")] for name in NAMES])


def test_csv_disarms_formulas_and_keeps_numbers():
    header, *rows = csv.reader(io.StringIO(TABLE.csv()))
    assert header == ["'=Arm", "Gap mean"]
    assert [row[0] for row in rows] == [*NAMES[:2], "'=1+1", "' @SUM(A1)", *NAMES[4:]]
    assert {row[1] for row in rows} == {"-0.5"}


def test_latex_escapes_everything_special():
    gap = r" & \shortstack[r]{$-$0.50 \\ \scriptsize worse} \\"
    assert [line.removesuffix(gap) for line in TABLE.latex().splitlines()[5:-2]] == [
        r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}",
        r"a\_b 5\% \& \#1 \$x\$",
        "=1+1",
        " @SUM(A1)",
        r"{[}x{]} \textbar{} {*}y{*} \_z\_",
        r"\textbackslash{}input\{x\}\textasciitilde{}\textasciicircum{}",
    ]


def test_markdown_renders_names_as_they_are():
    parser = pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table")
    cells = [token.children for token in parser.parse(TABLE.markdown()) if token.type == "inline"][3::2]
    assert [[(part.type, part.content) for part in cell] for cell in cells] == [[("text", n.strip())] for n in NAMES]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.06126, "+0.0613"), (-0.0, "0.0000"), (-2.5e-6, "−2.5e-06"), (1234.567, "+1234.57"), (3e9, "+3e+09")],
)
def test_numbers_keep_their_digits_at_any_scale(value, text):
    assert rounded(value, signed=True) == text
