import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.nodes import Match
from scorewright_runtime.ir.program import Input
from scorewright_runtime.kernel.indexes import CategoryCoder

# Few letters and shared ends make strings that differ in one byte, at every length.
ALIKE = st.builds(
    "{0}{1}{0}".format, st.sampled_from(["", "a", "same eight bytes"]), st.text("ab é", max_size=12)
)


@given(
    st.lists(ALIKE.filter(bool), unique=True, max_size=40),
    st.lists(st.none() | ALIKE | st.just("a\0"), max_size=30),
    st.sampled_from([pa.string(), pa.large_string(), pa.string_view()]),
    st.booleans(),
    st.integers(0, 11),
)
def test_a_column_gets_the_codes_that_a_dict_gives(levels, others, text_type, as_dictionary, skip):
    coder = CategoryCoder(
        Match("match", "column", tuple((level,) for level in levels)), Input("column", "string")
    )
    strings = [*others, *levels]
    column = pa.array(strings, text_type)
    column = (column.cast(pa.string()).dictionary_encode() if as_dictionary else column)[skip:]
    expected = {None: 0, "": 0} | {level: code for code, level in enumerate(levels, 2)}
    got = Frame({"column": column}).codes(coder).tolist()
    assert got == [expected.get(string, 1) for string in strings[skip:]]
