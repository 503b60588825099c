import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxirt
from jaxirt import options

WIDE = pd.DataFrame({"id": ["007", "008", "010"], "q1": [0, 1, 1], "q2": [1, np.nan, 0], "q3": [1, 0, 0]})
LONG = WIDE.melt("id", var_name="item", value_name="resp").assign(rt=1.5)


def json_lines(frame, path):
    rows = frame.set_index("id").iterrows()
    path.write_text("\n".join(json.dumps({"subject_id": n, "responses": row.dropna().to_dict()}) for n, row in rows))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "sav": pyreadstat.write_sav,
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "parquet": pd.DataFrame.to_parquet,
    "jsonl": json_lines,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.fixture(scope="module")
def check(folder):
    WIDE.to_csv(folder / "clean.csv", index=False)
    clean = jaxirt.read(folder / "clean.csv", id="id")

    def same_as_the_csv(path, **arguments):
        data = jaxirt.read(path, **arguments)
        assert (data.items, data.labels, list(data.persons)) == (clean.items, clean.labels, list(clean.persons))
        assert data.codes.tolist() == clean.codes.tolist()

    return same_as_the_csv


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_reads_like_the_csv_wide_or_long(check, folder, kind):
    for frame in [WIDE] if kind == "jsonl" else [WIDE, LONG]:
        WRITERS[kind](frame, path := folder / f"data.{kind}")
        check(path, id="id")


def test_a_workbook_as_people_lay_it_out(check, folder):
    book, path = openpyxl.Workbook(), folder / "book.xlsx"
    rows = [["Spring exam"], [], list(WIDE), [7, 0, 1, 1], [], ["008", 1, "NA", 0], ["010", 1.0, 0, "0"]]
    for row in rows:
        book.active.append([None, *row])
    book.active["B4"].number_format = book.active["H20"].number_format = "000"
    notes = book.create_sheet("Notes")
    book.save(path)
    check(path, id="id")
    notes["A1"] = "Room 4"
    book.save(path)
    with pytest.raises(jaxirt.DataError, match="several sheets: 'Sheet', 'Notes'"):
        jaxirt.read(path)
    for sheet in (1, "1", "sheet"):
        check(path, id="id", sheet=sheet)
    for sheet, message in [(0, "number from 1"), ("Data", "has only 'Sheet', 'Notes'"), (2, "header but no rows")]:
        with pytest.raises(jaxirt.DataError, match=message):
            jaxirt.read(path, sheet=sheet)
    notes.sheet_state, book.active["C4"] = "hidden", "=1-1"
    book.save(path)
    with pytest.raises(jaxirt.DataError, match="cell C4: the formula has no stored result"):
        jaxirt.read(path)


def test_declared_missing_codes_are_missing_and_value_labels_are_ignored(check, folder):
    labels = {"q1": {0: "Paris", 1: "Rome"}, "q3": {0: "same", 1: "same"}}
    for column, codes in [([1, 9, 0], [9]), ([1, 98, 0], [{"lo": 90, "hi": 99}]), (["1", "X", "0"], ["X"])]:
        path = folder / "codes.sav"
        pyreadstat.write_sav(WIDE.assign(q2=column), path, variable_value_labels=labels, missing_ranges={"q2": codes})
        check(path, id="id")
    frame, path = WIDE.assign(q2=[1, "a", 0]), folder / "codes.dta"
    pyreadstat.write_dta(frame, path, variable_value_labels=labels, missing_user_values={"q2": ["a"]})
    check(path, id="id")


def test_parquet_types_and_stored_indexes(check, folder):
    typed, path = WIDE.astype({"id": "category", "q1": "category", "q2": "Int8"}), folder / "typed.parquet"
    for frame, arguments in [
        (typed.set_index("id"), {}),
        (typed.set_index("id"), {"id": "id"}),
        (typed.set_index("id", drop=False), {}),
        (WIDE.set_index("id").rename_axis(None), {}),
        (typed.set_axis([5, 5, 2]), {"id": "id"}),
        (LONG.set_index(["id", "item"]), {}),
    ]:
        frame.to_parquet(path)
        check(path, **arguments)


def test_damaged_text_in_a_parquet_file_is_explained(folder):
    WIDE.to_parquet(path := folder / "text.parquet", compression=None)
    path.write_bytes(path.read_bytes().replace(b"008", b"0\xff8"))
    with pytest.raises(jaxirt.DataError, match="damaged"):
        jaxirt.read(path, id="id")


def test_a_subject_with_no_responses_keeps_their_row(folder):
    path = folder / "few.jsonl"
    path.write_text('{"subject_id": 1, "responses": {}}\n\n{"subject_id": "b", "responses": {"x": 1, "y": null}}\n')
    data = jaxirt.read(path)
    assert (list(data.persons), data.codes.tolist()) == (["1", "b"], [[-1, -1], [0, -1]])


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("a.dat", "007 011\n008 1 0\n010 100\n", {}),
        ("a.txt", "007  011\r\n008  1.0\r\n\r\n010  100", {}),
        ("a.dat", "007 011\n008 1 0\n010 100\n\x1a", {}),
        ("a.dat", "007011\n0081 0\n010100\n", {"id": "who"}),
        ("a.csv", "who,answers\n007,011\n008,1 0\n010,100\n", {"id": "who"}),
    ],
)
def test_response_strings_read_like_the_csv(check, folder, name, text, arguments):
    (folder / name).write_bytes(text.encode())
    check(folder / name, key=options.key("111"), items=["q1", "q2", "q3"], **arguments)


def test_blanks_at_either_end_of_a_string_keep_their_place(folder):
    (folder / "b.dat").write_text("ABDC\n BDD\nAB\n")
    (folder / "b.csv").write_text("answers\nABDC\n BDD\nAB  \n")
    for source in (folder / "b.dat", folder / "b.csv", pd.DataFrame({"answers": ["ABDC", " BDD", "AB  "]})):
        data = jaxirt.read(source, key="ABDC")
        assert data.codes.tolist() == [[0, 1, 3, 2], [-1, 1, 3, 3], [0, 1, -1, -1]]
        assert data.key == tuple("ABDC")


def test_one_long_line_does_not_shift_the_answers_of_the_others(folder):
    (folder / "long.dat").write_text("007ABDC\n008ABDDA\n009ABDD\n")
    with pytest.raises(jaxirt.DataError, match="line 2 is longer than most"):
        jaxirt.read(folder / "long.dat", key="ABDC", id="who")


def test_a_key_is_one_label_where_it_is_an_answer(folder):
    assert jaxirt.read(pd.DataFrame({"a": ["A", "B"], "b": ["B", "B"]}), key="AB").key == ("A", "B")
    assert jaxirt.read(pd.DataFrame({"a": [10, 20], "b": [20, 10]}), key="10").key == ("10", "10")
    assert jaxirt.read(pd.DataFrame({"a": ["yes", "no"]}), key="yes").key == ("yes",)
    for last in ("20 10 20", "20 20 20"):
        (folder / "c.txt").write_text(f"q1 q2 q3\n10 20 10\n{last}\n")
        assert jaxirt.read(folder / "c.txt", key="10").key == ("10",) * 3


@pytest.mark.parametrize(
    ("name", "text", "key", "message"),
    [
        ("d.dat", "007 ABDC\n008 ABDD\n", "ABD", "Check the key's length"),
        ("d.dat", "007 ABDC\n008 ABDD\n", "ABDCA", "Check the key's length"),
        ("d.dat", "7 ABDC\n10 ABDD\n", "ABDC", "aligned"),
        ("d.dat", "ABDC\nABDD\n", "ABDCA", "longest line has 4"),
        ("d.dat", "id  resp\n007 ABDC\n008 ABDD\n", "ABDC", "looks like a header"),
        ("d.csv", "answers\nABDC\nABDD\nABD\n", "ABDC", "line 4: 'ABD' has 3 characters"),
        ("d.csv", "ABDD\nABDC\nABDA\n", "ABDC", "Add a header"),
        ("d.csv", "q1,q2\nA,B\n", "ABD", "3 characters for 2 items"),
        ("d.jsonl", '{"subject_id": "a", "responses": {"x": 1, "x": 0}}', None, "answers item 'x' twice"),
        ("d.jsonl", '{"subject_id": "a", "responses": {"x": 1}}\n{"sub', None, "line 2 is not JSON"),
        ("d.jsonl", '{"subject_id": "a", "responses": [1, 0]}', None, "line 1 must be like"),
        *[(f"d.{kind}", "q1,q2\n0,1\n", None, "cannot be read as") for kind in ("xlsx", "sav", "dta", "parquet")],
    ],
)
def test_a_bad_file_is_explained(folder, name, text, key, message):
    (folder / name).write_text(text)
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.read(folder / name, key=key)


def read_or_refuse(source, **arguments):
    try:
        data = jaxirt.read(source, **arguments)
    except jaxirt.DataError:
        return
    assert data.codes.shape == (len(data.persons), len(data.items))


@pytest.mark.parametrize("kind", WRITERS)
@given(place=st.floats(0, 1), patch=st.binary(max_size=3), cut=st.booleans())
def test_a_damaged_file_gives_a_result_or_a_data_error(folder, kind, place, patch, cut):
    WRITERS[kind](WIDE, path := folder / f"damaged.{kind}")
    whole = path.read_bytes()
    at = int(place * len(whole))
    path.write_bytes(whole[:at] + (b"" if cut else patch + whole[at + len(patch) :]))
    read_or_refuse(path, id="id")


ARGUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "key": st.sampled_from(["A", "AB", "011"]),
        "id": st.just("A"),
        "group": st.just("B"),
        "order": st.just(["B", "A"]),
        "items": st.sampled_from(["B", ["A", "B"]]),
    },
)
CELLS = st.sampled_from([None, "", "A", "AB", " B", "011", 0, 1.5, True, np.inf, [1], {"a": 1}])


@given(st.text('AB01 .,;"\n\n\t', max_size=30), st.sampled_from(["csv", "dat"]), ARGUMENTS)
def test_any_text_gives_a_result_or_a_data_error(folder, text, kind, arguments):
    (path := folder / f"any.{kind}").write_text(text)
    read_or_refuse(path, **arguments)


@given(st.sampled_from([["A"], ["A", "B"], ["A", "A"], ["", "B"], ["id", "item", "resp"]]), st.data(), ARGUMENTS)
def test_any_table_gives_a_result_or_a_data_error(columns, data, arguments):
    rows = data.draw(st.lists(st.tuples(*[CELLS] * len(columns)), max_size=4))
    read_or_refuse(pd.DataFrame(rows, columns=columns), **arguments)
