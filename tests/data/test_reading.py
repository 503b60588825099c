import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import jaxirt
from jaxirt.design import design_for

CLEAN = "q1,q2,q3\n0,1,1\n1,,0\n1,0,0\n"
CELLS = [[0, 1, 1], [1, np.nan, 0], [1, 0, 0]]


@pytest.fixture
def read(tmp_path):
    def from_text(text, **arguments):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return jaxirt.read(tmp_path / "data.csv", **arguments)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",,", ",NA,"),
        "Spring exam\n\n" + CLEAN,
        "Spring exam,,\n,,\n" + CLEAN,
        "q1;q2;q3\n0,0;1,0;1,0\n1,0;;0,0\n1,0;0,0;0,0\n",
        CLEAN.replace(",1", ",1.000e+00").replace(",0", ",-0.000e+00"),
        "q1,q2,q3\n0.0,1.0,1\n1.0,nan,0\n1.0,0.0,0\n",
        '"","q1","q2","q3"\n"1",0,1,1\n"2",1,NA,0\n"3",1,0,0\n',
        '"q1" "q2" "q3"\n"1" 0 1 1\n"2" 1 NA 0\n"3" 1 0 0\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, text):
    data = read(text)
    assert data.items == ("q1", "q2", "q3")
    assert_array_equal(data.to_frame(), CELLS)


@pytest.mark.parametrize(("wrong", "right"), [("1", "2"), ("FALSE", "TRUE"), ("0.0", "1.0"), ("no", "Yes")])
def test_binary_codes_give_the_same_fit(lsat7, wrong, right):
    fit = jaxirt.fit(jaxirt.read("lsat7").to_frame().map([wrong, right].__getitem__))
    assert fit.parameters.equals(lsat7.parameters)
    assert f"{right.removesuffix('.0')!r} counts as correct" in str(fit)


@pytest.mark.parametrize("code", [9, 99, -1])
def test_an_undeclared_code_is_named(read, code):
    text = CLEAN.replace(",,", f",{code},")
    with pytest.raises(jaxirt.DataError, match=rf"line 3, column 'q2': the code '{code}'.*missing=\['{code}'\]"):
        jaxirt.fit(read(text))
    for source in (read(text), np.nan_to_num(CELLS, nan=code)):
        assert_array_equal(jaxirt.read(source, missing=[code]).to_frame(), CELLS)


def test_nominal_labels_are_kept_and_spellings_merge(read):
    design = design_for(read("q1,q2\nA,10\na,2\n A ,5\nb,2.0\n"), "nrm", 1)
    assert design.labels == (("A", "b"), ("2", "5", "10"))


def test_codes_that_skip_values_give_the_same_fit(bock):
    fit = jaxirt.fit(jaxirt.read("bock1997").to_frame().replace({3: 7, 4: 10}), "nrm")
    assert fit.log_likelihood == pytest.approx(bock.log_likelihood)
    assert list(fit.parameters["category"].unique()) == ["1", "2", "7", "10"]


def test_ids_stay_text_and_are_never_items(read):
    text = "student,q1,q2,q3\n" + "".join(f"{n:03},0,1,{n % 2}\n" for n in range(7, 20))
    data = read(text + ",,,\n", id="student")
    assert (data.items, data.persons[0], data.persons.name, len(data)) == (("q1", "q2", "q3"), "007", "student", 13)
    with pytest.raises(jaxirt.DataError, match="id='student'"):
        read(text)
    assert read(text, items=["q3", "q1"]).items == ("q3", "q1")


def test_a_long_table_reads_like_the_wide_one(read):
    wide = pd.DataFrame(CELLS, pd.Index(["01", "02", "03"], name="id"), pd.Index(["q1", "q2", "q3"], name="item"))
    long = wide.stack().dropna().rename("resp").reset_index()
    renamed = long.set_axis(["who", "what", "answer"], axis=1)
    for data in (read(long.to_csv(index=False)), jaxirt.read(renamed, long=["who", "what", "answer"])):
        assert list(data.persons) == ["01", "02", "03"]
        assert_array_equal(data.to_frame(), CELLS)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("", {}, "is empty"),
        ("q1,q2\n", {}, "no rows"),
        ("q1,q2,q1\n0,1,1\n", {}, "more than one column named 'q1'"),
        (CLEAN + "0,1\n", {}, "line 5: 2 cells"),
        (CLEAN + "0,1,1,1\n", {}, "line 5: 4 cells"),
        (CLEAN + CLEAN, {}, "line 5 repeats the header"),
        ("q1,,q3\n0,1,1\n", {}, "column 2 has no name"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        ("q1,q2,\nA,B,late\nC,A,ok\n", {}, "column 3 has no name"),
        (CLEAN + '0,1,"1\n1,1,1\n', {"key": 1}, "after line 4.*never closed"),
        (CLEAN + '0,1,"1\n1,1,1"\n', {"key": 1}, "column 'q3': the answer runs over several lines"),
        (CLEAN + "0,#REF!,1\n", {"key": 1}, "line 5, column 'q2': #REF! is a formula's error"),
        ("id,q1\na,1\n", {"key": 1}, "id='id'"),
        (CLEAN, {"missing": "9,99"}, "list of codes"),
        (CLEAN, {"missing": {"q1": 9}}, "list of codes"),
        (CLEAN, {"id": "name"}, "no column 'name'"),
        (CLEAN, {"id": "q1"}, "the ID '1' is on more than one row"),
        (CLEAN, {"id": "q2"}, "line 3: column 'q2' is empty"),
        (CLEAN, {"key": {"Q1": 1, "Q2": 0}}, "no label for 'q1', 'q2', 'q3'"),
        (CLEAN, {"key": [1, 0]}, "2 labels for 3 items"),
        ("id,item,resp\na,q1,0\na,q2,1\na,q1,1\n", {}, "line 2 and line 4: person 'a' answers item 'q1' twice"),
    ],
)
def test_a_bad_file_is_explained(read, text, arguments, message):
    with pytest.raises(jaxirt.DataError, match=message):
        read(text, **arguments)


def test_options_with_no_key_or_the_wrong_key_are_refused(read):
    with pytest.raises(jaxirt.DataError, match="key="):
        jaxirt.fit(read("q1,q2,q3\nA,B,C\nB,A,A\n"))
    with pytest.raises(jaxirt.DataError, match="key= uses '1'"):
        jaxirt.fit(read("q1,q2,q3\nA,B,C\nB,A,A\n", key=1))


CODES = st.sampled_from([0, 1, 2, 126, 127, 256, -1, 0.5, np.nan])


@given(arrays(float, st.tuples(st.integers(1, 600), st.integers(1, 4)), elements=CODES))
def test_every_container_gives_back_the_same_cells_and_counts(cells):
    masked = np.ma.masked_array(np.nan_to_num(cells), np.isnan(cells))
    table = pd.DataFrame(cells)
    for source in (cells, np.asfortranarray(cells), masked, table, table.convert_dtypes(), cells.astype(str)):
        data = jaxirt.read(source, items=range(cells.shape[1]))
        assert_array_equal(data.to_frame(), cells)
        assert_array_equal(data.counts, (cells[:, :, None] == np.array(data.labels, float)).sum(axis=0))
