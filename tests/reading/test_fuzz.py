"""Any text gives a graph or a FormulaError. SYMGD_FUZZ sets the number of texts."""

import os
import random

from symgd.graph.nodes import SYMBOL, walk
from symgd.graph.printing import as_math, to_latex, to_text
from symgd.reading.tables import read_table
from symgd.reading.text import (
    FormulaError,
    read_constraint,
    read_formula,
    read_model,
    read_number,
)

COUNT = int(os.environ.get("SYMGD_FUZZ", "10000"))
COMMON = [*"xxyy2310++--*/^(())  ,|"]
RARE = r"""
    a b e E d f i n pi xy x1 x_1 _ . .5 1e3 1e-400 9e307 ** [ ] { } = == <= > != $ \ ! ' sin sin( ln
    log( log_ LOG( sqrt( max( pow( gamma( polygamma( acoth( hypot( exp( where( and( not( undefined()
    sum( sum(x[i] ,i,0,3) x[ x[0] f(x)= np. PI() \frac \frac{ }{ \sqrt \sqrt[ \left( \right)
    \left| \right|
    \log_ \theta \text{ \mathrm{e} \, _{ ^{ ² ⁻¹ ˣ ₁ ½ √ ∛ θ π Γ − × ≤ 𝑥 ⌊ ⌋ é ٣ ① ⁄ ⅷ ﬁ ℃ 〇
""".split()  # noqa: SIM905
RARE += ["\n", "\t", "\f", "\0", "\u2062", "\u200b", "\u0301", "\ud800"]


def texts(seed):
    chance = random.Random(seed)
    for _ in range(COUNT):
        pools = chance.choices([COMMON, RARE], [3, 2], k=chance.randint(0, 9))
        noise = chr(chance.randrange(0x3000)) if chance.random() < 0.1 else ""
        yield noise.join(["".join(map(chance.choice, pools)), chance.choice(["", "x", ")", "x)"])])


def test_what_is_read_prints_and_reads_back():
    accepted = 0
    for text in texts(0):
        try:
            root = read_formula(text).root
        except FormulaError as error:
            assert 0 <= error.position <= len(text), text
            assert str(error).replace("\n", "").isprintable(), text
            continue
        accepted += 1
        names = [node.data for node in walk([root]) if node.op is SYMBOL]
        again = read_formula(to_text(root), names).root
        assert [node.data for node in walk([again]) if node.op is SYMBOL] == names, text
        assert as_math(root).text and to_latex(root)
    assert accepted > COUNT / 20


def test_the_other_readers_refuse_with_a_place():
    readers = [
        lambda text: read_model(text, ["a", "θ"], constants=["n"], columns=["x", "e", "ln", "2"]),
        read_constraint,
        read_number,
    ]
    for k, text in enumerate(texts(1)):
        try:
            readers[k % 3](text)
        except FormulaError as error:
            assert 0 <= error.position <= len(text), text


def test_any_file_gives_whole_columns_or_a_value_error(tmp_path):
    chance, path = random.Random(2), tmp_path / "noise.csv"
    parts = [*b'\n\n\r,,;\t "#.-12ty\0\xe9'.replace(b"", b"@").split(b"@"), b"1,234", b"Total"]
    for _ in range(COUNT // 20):
        start = chance.choice([b"", b"t,y\n", b"t;y\n", b"t y\n", b"\xff\xfe", b"PK\x03\x04"])
        path.write_bytes(start + b"".join(chance.choices(parts, k=chance.randint(0, 25))))
        try:
            table = read_table(path)
            for place in range(len(table.names)):
                assert len(table.text(place)) == len(table.numbers(place)) == len(table)
        except ValueError as error:
            assert "noise.csv" in str(error), path.read_bytes()
