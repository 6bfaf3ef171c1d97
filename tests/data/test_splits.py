import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from staging import InputError
from staging.core.settings import Splitting
from staging.data.cohort import Cohort, Features, Origin
from staging.data.splits import make_splits


def people(sizes, visits=1, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(list("abcd")[: len(sizes)], sizes)
    person = np.repeat(np.arange(len(labels)), rng.integers(1, visits + 1, len(labels)))
    samples = pd.DataFrame(
        {"subject_id": person, "label": labels[person], "batch": (np.arange(len(person)) % 5).astype(str)}
    )
    return Cohort(Features.from_columns(samples[[]]), samples, Origin(""), sorted(set(labels)))


@given(
    sizes=st.lists(st.integers(5, 40), min_size=2, max_size=4),
    visits=st.integers(1, 3),
    scheme=st.sampled_from(["resplit", "kfold", "leave_two_out"]),
    share=st.floats(0.1, 0.6),
    seed=st.integers(0, 99),
)
def test_a_person_is_on_one_side_and_every_class_is_learnt_from(sizes, visits, scheme, share, seed):
    cohort = people(sizes, visits, seed)
    splits = make_splits(cohort, Splitting(scheme=scheme, test_size=share, folds=5), 2, seed)
    for split in splits:
        assert not set(cohort.people[split.train]) & set(cohort.people[split.test])
        assert len(split.train) + len(split.test) == len(cohort.y)
        assert len(set(cohort.y[split.train])) == len(sizes)
        assert scheme != "resplit" or len(set(cohort.y[split.test])) == len(sizes)
    if scheme != "resplit":
        assert sorted(np.concatenate([split.test for split in splits if split.repeat == 0])) == list(
            range(len(cohort.y))
        )


def test_resplits_are_stratified_and_differ():
    cohort = people([246, 382, 116])
    first, second = make_splits(cohort, Splitting(), 2, 0)
    assert np.bincount(cohort.y[first.test]).tolist() == [86, 134, 41]
    assert not np.array_equal(first.test, second.test)
    assert len(make_splits(cohort, Splitting(test_size=45), 1, 0)[0].test) == 45


def test_leaving_out_a_batch_leaves_out_its_people_too():
    cohort = people([30, 30], visits=2)
    for split in make_splits(cohort, Splitting(scheme="leave_batch_out"), 20, 0):
        assert cohort.samples["batch"].iloc[split.test].nunique() == 1
        assert not set(cohort.people[split.train]) & set(cohort.people[split.test])
    with pytest.raises(InputError, match=r"data\.site"):
        make_splits(cohort, Splitting(scheme="leave_site_out"), 1, 0)
