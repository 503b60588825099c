from dataclasses import replace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxirt

PEOPLE = pd.DataFrame(
    {"id": ["c", "a", "b"], "site": ["G10", " g2", "G2"], "w": [1.5, 0, 2], "age": [9, 10, 11], "hand": list("LRL")}
)
WIDE = PEOPLE.assign(q1=[0, 1, 1], q2=[1, 1, 0])
LONG = WIDE.melt(list(PEOPLE), var_name="item", value_name="resp")
NAMED = {"group": "site", "weights": "w", "covariates": ["age", "hand"]}
ITEMS = WIDE[["id", "q1", "q2"]]


def check(data, items=("q1", "q2")):
    assert (data.items, data.groups.names, data.groups.codes.tolist()) == (items, ("G2", "G10"), [1, 0, 0])
    assert data.weights.tolist() == [1.5, 0, 2]
    assert {name: (values.dtype, values.tolist()) for name, values in data.covariates.items()} == {
        "age": (float, [9, 10, 11]),
        "hand": (object, ["L", "R", "L"]),
    }


@pytest.fixture
def read(tmp_path):
    def from_text(text, **arguments):
        (tmp_path / "data.csv").write_text(text)
        return jaxirt.read(tmp_path / "data.csv", **arguments)

    return from_text


@pytest.mark.parametrize(
    ("frame", "key"), [(WIDE, None), (LONG, None), (PEOPLE.assign(answers=["01", "11", "10"]), "11")]
)
def test_named_columns_are_background_in_every_layout(read, frame, key):
    arguments = {"id": "id", "key": key, "items": ["q1", "q2"] if key else None, **NAMED}
    check(jaxirt.read(frame, **arguments))
    check(read(frame.to_csv(index=False), **arguments))
    check(read(frame.to_csv(index=False, sep=";", decimal=","), **arguments))


def test_values_go_by_position_and_a_series_by_id_or_index(read):
    def values(table):
        return {"group": table["site"], "weights": table["w"], "covariates": table[["age", "hand"]]}

    by_id = PEOPLE.set_index("id").sort_index()
    for table in (PEOPLE, by_id, by_id.rename_axis(None)):
        for source in (ITEMS, LONG[["id", "item", "resp"]]):
            check(jaxirt.read(source, id="id", **values(table)))
        check(read(ITEMS.to_csv(index=False), id="id", **values(table)))
        check(jaxirt.read(jaxirt.read(ITEMS, id="id"), **values(table)))
    check(jaxirt.read(ITEMS, id="id", **values(PEOPLE[::-1])))
    check(jaxirt.read(WIDE, id="id", **values(WIDE)))
    check(jaxirt.read(LONG, **values(LONG)))
    check(jaxirt.read(WIDE.to_numpy()[:, 1:], items=WIDE.columns[1:], **NAMED))
    lists = {"group": by_id["site"].to_dict(), "weights": [1.5, 0, 2]}
    check(jaxirt.read(ITEMS, id="id", covariates=PEOPLE[["age", "hand"]].to_dict("list"), **lists))
    check(jaxirt.read(ITEMS, id="id", covariates=PEOPLE[["id", "age", "hand"]][::-1], **lists))
    assert list(jaxirt.read(np.eye(3), covariates=np.ones((3, 2))).covariates) == ["covariate1", "covariate2"]


def test_numeric_ids_are_not_taken_for_a_default_index():
    frame = pd.DataFrame({"id": [2, 0, 1], "q": [0, 1, 1]})
    assert jaxirt.read(frame, id="id", weights=pd.Series([1, 2, 3])).weights.tolist() == [1, 2, 3]
    assert jaxirt.read(frame, id="id", weights=pd.Series([1, 2, 3]).rename_axis("id")).weights.tolist() == [3, 1, 2]


@pytest.mark.parametrize("sparse", [False, True])
def test_reading_again_keeps_what_the_responses_have(sparse):
    data = jaxirt.read(WIDE, id="id", key={"q2": 1}, order=[1, 0], **NAMED)
    data = replace(data, cells=data.answers()) if sparse else data
    assert jaxirt.read(data) is data
    assert jaxirt.read(data, group=[1, 1, 2]).cells is data.cells
    again = jaxirt.read(data, items=["q2"], missing=[0])
    check(again, ("q2",))
    assert (again.key, again.order, again.is_sparse) == (("1",), ("1", "0"), sparse)
    assert (again.labels, again.codes.tolist(), again.lengths.tolist()) == (("1",), [[0], [0], [-1]], [1, 1, 0])
    assert jaxirt.read(data, items=["q1"]).key is None
    assert jaxirt.read(data, reference="g10").groups.codes.tolist() == [0, 1, 1]
    assert jaxirt.read(data, group="q1").items == ("q2",)
    assert all(word in repr(data) for word in ("'G2', 'G10'", "sum 3.5", "'age', 'hand'", "lowest: '1', '0'"))


def test_groups_are_sorted_by_value_and_missing_codes_do_not_apply(read):
    text = "g,q\n10,0\n9,1\n9.0,9\n2,1\n"
    assert read(text, group="g", missing=[9]).groups.names == ("2", "9", "10")
    names, codes = read(text, group="g", reference=10.0).groups
    assert (names, codes.tolist()) == (("10", "2", "9"), [0, 2, 2, 1])


def test_an_accent_is_one_letter_however_it_is_stored():
    assert len(jaxirt.read(np.eye(2), group=["Qu\u00e9bec", "Que\u0301bec"]).groups.names) == 1


def test_a_person_with_no_answers_may_have_blanks(read):
    data = read("g,w,x,q\nA,1,2,0\nB,2,4,1\n,,,\n", group="g", reference="B", weights="w", covariates="x")
    assert (data.groups.codes[2], data.weights[2], data.covariates["x"][2]) == (0, 0, 3)


@pytest.mark.parametrize(("kind", "write"), [("sav", pyreadstat.write_sav), ("dta", pyreadstat.write_dta)])
def test_value_labels_name_groups_and_levels(tmp_path, kind, write):
    labels = {"site": {1: "G10", 2: "G2"}, "hand": {1: "R", 2: "L"}, "age": {9: "or under"}, "q1": {0: "no"}}
    write(WIDE.assign(site=[1, 2, 2], hand=[2, 1, 2]), path := tmp_path / f"a.{kind}", variable_value_labels=labels)
    check(jaxirt.read(path, id="id", **NAMED))
    for reference in (1, "G10"):
        assert jaxirt.read(path, id="id", reference=reference, **NAMED).groups.names == ("G10", "G2")


@pytest.mark.parametrize(
    ("cells", "arguments", "message"),
    [
        (["A", "", "B"], {"group": "x"}, "data.csv, line 3, column 'x': the value is blank"),
        (["1", "NA", "2"], {"covariates": "x"}, "line 3, column 'x': the value is blank"),
        (["1", "", "2"], {"weights": "x"}, "line 3, column 'x': the value is blank"),
        *[(["1", bad], {"weights": "x"}, f"line 3, column 'x': '{bad}' is not a weight") for bad in ("-1", "Inf", "a")],
        (["0", "0"], {"weights": "x"}, "column 'x': every weight is 0"),
        (["900", "1,234"], {"weights": "x"}, "line 3.*decimal comma or a thousands"),
        (["900", "1,234", "2,000"], {"covariates": "x"}, "line 3.*decimal comma or a thousands"),
        (["2,000", "900"], {"covariates": "x"}, "line 2.*decimal comma or a thousands"),
        (["1,200.5", "3,100.0"], {"covariates": "x"}, "line 2.*thousands separator"),
        (["0,5", "1.200"], {"weights": "x"}, "line 3.*thousands separator"),
        (["A", '"B', 'A"'], {"group": "x"}, "column 'x'.*stray quote"),
        (["1", "2", "old"], {"covariates": "x"}, "line 4, column 'x': 'old' is not a finite number"),
        (range(1001), {"group": "x"}, "column 'x': 1,001 different values"),
        ([f"s{n}" for n in range(101)], {"covariates": "x"}, "column 'x': 101 different values"),
        ("AB", {"group": "y"}, "group=: .* no column 'y'"),
        ("ABA", {"covariates": ["x", "y"]}, "covariates=: .* no column 'y'"),
        ("AB", {"group": "x", "reference": "C"}, "not one of the groups: 'A', 'B'"),
        ("AB", {"reference": "A"}, "Pass group="),
        ("AB", {"group": [1, 2, 3]}, "3 values, but .* 2 persons"),
        ("AB", {"weights": [1, None]}, "line 3, weights=: the value is blank"),
        ("AB", {"id": "x", "group": {"A": 1, "C": 2}}, "no value for 'B'"),
        ("AB", {"order": ["A", "B", "a"]}, "repeats a label: 'A', 'a'"),
        ("AB", {"order": "A,B"}, "list of two or more"),
        ("AB", {"sheet": 1}, "only to an .xlsx"),
    ],
)
def test_bad_background_is_explained(read, cells, arguments, message):
    with pytest.raises(jaxirt.DataError, match=message):
        read("x;q\n" + "".join(f"{cell};1\n" for cell in cells), **arguments)


def test_a_person_in_a_long_table_has_one_value(read):
    text = "id,item,resp,g\na,q1,0,F\nb,q1,1,M\na,q2,1,{}\n"
    assert all(read(text.format(same), group="g").groups.codes.tolist() == [0, 1] for same in ("f", ""))
    with pytest.raises(jaxirt.DataError, match="line 4, column 'g': person 'a' has 'M' here, but 'F' on line 2"):
        read(text.format("M"), group="g")


def test_order_is_given_or_comes_from_categoricals(tmp_path):
    scale, frame = ["never", "sometimes", "often"], pd.DataFrame({"a": ["often", "never"], "b": ["sometimes", "often"]})
    data = jaxirt.read(frame.assign(c=["B", None]), order=["Never", *scale[1:], "always"])
    assert (data.labels, data.codes.tolist()) == ((*scale, "B"), [[2, 1, 3], [0, 2, -1]])
    assert data.order == ("Never", "sometimes", "often", "always")
    typed = frame.astype({"a": pd.CategoricalDtype(scale, True), "b": pd.CategoricalDtype(scale[1:], True)})
    typed.to_parquet(tmp_path / "a.parquet")
    long = pd.DataFrame({"id": [1, 2], "item": "a", "resp": typed["a"]})
    assert all(jaxirt.read(source).order == tuple(scale) for source in (typed, tmp_path / "a.parquet", long))
    assert jaxirt.read(typed.assign(b=typed["b"].cat.reorder_categories(scale[:0:-1]))).order == ()


def test_a_key_may_leave_items_out_but_not_hide_an_id():
    assert jaxirt.read(ITEMS, id="id", key={"q2": "B"}).key == ("", "B")
    assert all(jaxirt.read(ITEMS, id="id", key=[blank, 1]).key == ("", "1") for blank in ("", None, np.nan))
    for key in ({"q1": 1, "q2": 1}, ["", 1, 1]):
        with pytest.raises(jaxirt.DataError, match="id='id'"):
            jaxirt.read(ITEMS, key=key)


CELLS = st.sampled_from(
    [None, "", "A", "a", "1,5", "1,500", "1e999", 0, 1, 2, -1, 1.5, True, np.nan, np.inf, pd.NA, [1]]
)
LISTS = st.lists(CELLS, max_size=3)
VALUES = st.one_of(
    st.sampled_from(["x", "x", "id", "resp", "absent", 0, ["x", "resp"], {1, 2}, np.ones((2, 2, 2)), np.array(1)]),
    LISTS,
    st.lists(LISTS, max_size=3),
    LISTS.map(lambda cells: pd.Series(cells, dtype=object)),
    LISTS.map(lambda cells: pd.DataFrame({"x": cells}, ["A", "a", "A"][: len(cells)])),
    st.dictionaries(st.sampled_from(["A", "x", 1]), CELLS | LISTS, max_size=2),
)
OTHERS = {"reference": CELLS, "order": LISTS, "key": LISTS, "id": st.just("id"), "missing": st.just([0])}


@settings(max_examples=150)
@given(
    st.sampled_from([["x", "q", "resp", "r"], ["id", "x", "resp", "r"], ["id", "item", "resp", "x"]]),
    st.lists(st.tuples(*[st.sampled_from(["A", "a", 1, 2, None])] * 3, CELLS), min_size=1, max_size=3),
    st.dictionaries(st.sampled_from(["group", "weights", "covariates"]), VALUES, max_size=2),
    st.sampled_from(list(OTHERS)).flatmap(lambda name: st.fixed_dictionaries({}, optional={name: OTHERS[name]})),
)
def test_any_background_gives_usable_responses_or_a_data_error(columns, rows, background, others):
    try:
        data = jaxirt.read(pd.DataFrame(rows, columns=columns), **background, **others)
    except jaxirt.DataError:
        return
    assert repr(data)
    assert data.groups is None or set(data.groups.codes) == set(range(len(data.groups.names)))
    for values in [data.weights, *(data.covariates or {}).values()]:
        assert values is None or (
            values.shape == (len(data),) and (values.dtype == object or np.isfinite(values).all())
        )
