"""Who is one person."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

import staging
from helpers import advice, auc, cohort_of, expression, listed, markers, noise, plan_of, shifted
from staging.core.neighbours import nearest, roughly_nearest
from staging.data.checks import repeats
from staging.run.arms import study_arms


def visits(people=40, each=4, columns=300, size=1.0, seed=0):
    """Repeated samples with a person's own pattern, and labels that mean nothing."""
    who = np.repeat(np.arange(people), each)
    table = shifted(noise(len(who), columns, seed), who, size, seed + 1)
    labels = np.random.default_rng(seed).permutation(np.resize(["CN", "AD"], people))[who]
    return table, pd.DataFrame({"label": labels}, table.index), who


def independent(run):
    return next(entry for entry in run.record["audit"] if entry["rule"] == "Independent test rows")


@pytest.mark.parametrize("name", ["patient", "donor", "case_id", "NACCID", "Proband-Nr.", "zz9"])
@pytest.mark.parametrize("spelling", ["P{:03d}", "{}"])
@pytest.mark.parametrize("place", ["sheet", "genes", "markers"])
def test_a_column_under_any_name_groups_people_and_is_no_feature(name, spelling, place):
    table, samples, who = visits(columns=15 if place == "markers" else 60, size=0.6)
    ids = [spelling.format(1000 + 7 * number) for number in who]
    if place == "sheet":
        found = staging.inspect(table, samples.assign(**{name: ids}))
    else:
        modality = "clinical" if place == "markers" else "genes"
        found = staging.inspect(table.assign(**{name: ids}).join(samples), modality=modality)
    assert found.cohort.people_count == 40
    assert list(found.cohort.features.names) == sorted(table)
    assert f"160 samples are of 40 people: the column '{name}'" in found.people.statement


def test_random_labels_of_repeated_people_score_chance(train):
    runs = []
    for seed in range(3):
        table, samples, who = visits(seed=seed)
        runs.append(train(table, samples.assign(wer=who), model="logistic", resplits=4))
    assert np.mean([auc(run) for run in runs]) < 0.62
    assert not any(map(listed, runs))
    assert runs[0].record["people"] == 40 and independent(runs[0])["met"]


def test_ids_in_a_file_sorted_by_label_group_people_even_if_their_values_are_unalike():
    table, _, who = visits(columns=12, size=0)
    table = table.assign(label=np.where(who < 20, "CN", "AD"), k=who + 500)
    assert (cohort := cohort_of(table, modality="clinical")).people_count == 40
    assert "k" not in cohort.features.names


def test_donors_with_several_regions_are_found_from_their_values():
    table, samples, who = visits(15, 4, size=0.8)
    region = np.resize(["frontal", "temporal", "pons", "cerebellum"], 60)
    found = staging.inspect(shifted(table, region, 2, seed=5), samples.assign(region=region))
    assert (pd.Series(who).groupby(found.cohort.people).nunique() == 1).all()
    assert "60 samples are of 15 people: repeats were found from their values" in found.people.statement


@pytest.mark.parametrize("times", [2, 6, 40])
def test_any_number_of_exact_copies_is_one_person(times):
    table, samples = expression(30, 200)
    rows = np.repeat(np.arange(30), times)
    ids = [f"copy{number}" for number in range(len(rows))]
    assert cohort_of(table.iloc[rows].set_axis(ids), samples.iloc[rows].set_axis(ids)).people_count == 30


def test_copies_of_a_questionnaire_are_found_but_common_answers_are_not_copies():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(1, 6, (40, 30))).add_prefix("item").assign(label=np.resize(["CN", "AD"], 40))
    assert cohort_of(pd.concat([items] * 3, ignore_index=True), modality="clinical").people_count == 40
    rare = pd.DataFrame(rng.random((300, 30)) < 0.05).astype(int).add_prefix("symptom")
    assert cohort_of(rare.assign(label=np.resize(["CN", "AD"], 300)), modality="clinical").people_count == 300


@pytest.mark.parametrize("name", ["batch", "chip", "Sentrix_ID", "support"])
def test_different_people_on_one_chip_stay_different(name):
    rng, chip = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    table = shifted(noise(120, 400), chip, 3)
    columns = {"label": rng.permutation(np.resize(["CN", "AD"], 120)), "sex": rng.choice(["F", "M"], 120), name: chip}
    assert cohort_of(table, pd.DataFrame(columns, table.index)).people_count == 120


def test_a_column_that_could_be_people_or_chips_stops_the_run_and_each_option_works():
    table, samples, who = visits(30, 4)
    samples = samples.assign(label=np.random.default_rng(0).permutation(samples["label"]), unit=who)
    advised = advice("Rows that share a value of 'unit' are alike", cohort_of, table, samples)
    people = {name: cohort_of(table, samples, **{name: value}).people_count for name, value in advised.items()}
    assert people == {"data.subject": 30, "data.technical": 120, "data.keep": 30}


def paired():
    table, samples, who = visits(40, 2, size=3)
    samples = samples.assign(label=np.resize(["CN", "AD"], 80), twin=who)
    table.loc[samples["label"] == "AD", table.columns[:10]] += 2
    return table, samples


def test_a_paired_design_is_described_and_tested_within_people(train):
    run = train(*paired(), model="logistic", resplits=2)
    assert run.table("cohort_table").iloc[0][["CN", "AD"]].astype(int).tolist() == [40, 40]
    assert run.record["people"] == 40 and run.record["genes"]["paired"]
    assert {f"g{number}" for number in range(10)} <= listed(run) and len(listed(run)) <= 12


def test_permutations_of_a_paired_design_swap_classes_within_people():
    cohort = cohort_of(*paired())
    shuffled = study_arms(cohort, [], plan_of(permutations=1, resplits=1))[-1].cohort
    assert 0.25 < (shuffled.y != cohort.y).mean() < 0.75
    assert (np.bincount(cohort.people, shuffled.y) == 1).all()


def test_the_audit_passes_independence_only_on_evidence(train):
    options = {"modality": "clinical", "model": "lda", "resplits": 1}
    unknown = independent(train(markers(), **options))
    assert not unknown["met"] and "too few varied features to search for repeats" in unknown["detail"]
    assert independent(train(markers(), data__subject=None, **options))["met"]
    assert independent(train(markers().assign(who=lambda table: table["sample_id"]), data__subject="who", **options))[
        "met"
    ]


def test_validation_keeps_strangers_whose_ids_also_occur_in_training_but_not_the_same_people(train, tmp_path):
    def numbered(table, samples):
        ids = samples["label"] + "_" + samples.groupby("label").cumcount().astype(str)
        return table.set_axis(ids.to_numpy()), samples.set_axis(ids.to_numpy())

    table, samples = numbered(*expression(60, classes=("CN", "AD")))
    run = train(table, samples, model="logistic", resplits=1)
    strangers = numbered(*expression(40, classes=("CN", "AD"), seed=1))
    assert len(staging.validate(run, *strangers, out=tmp_path / "strangers").predictions) == 40
    redrawn = 0.3 * table.iloc[:20] + 0.7 * strangers[0].iloc[:20]
    mixed = pd.concat([redrawn, strangers[0].iloc[20:].add_prefix("new ", axis=0)])
    found = staging.validate(run, mixed, strangers[1].set_axis(mixed.index), out=tmp_path / "same")
    assert set(found.table("excluded")["sample_id"]) == set(redrawn.index)


def test_the_triplicates_of_a_public_set_are_found(public_data):
    folder = public_data / "tox171"
    cohort = cohort_of(data="table", data__path=folder / "X.csv.gz", data__samples=folder / "samples.csv")
    first_of_three = cohort.samples.index.astype(int) // 3
    assert cohort.people_count == 57
    assert (pd.Series(first_of_three).groupby(cohort.people).nunique() == 1).mean() > 0.95


def test_nearest_rows_match_scikit_learn():
    x = np.random.default_rng(0).normal(size=(2500, 4)).astype(np.float32)
    expected = NearestNeighbors(n_neighbors=5).fit(x).kneighbors()[1]
    assert (nearest(x, 5)[0] == expected).mean() > 0.999 and (roughly_nearest(x, 5)[0] == expected).mean() > 0.99


@pytest.mark.parametrize(("rows", "count"), [(7, 10), (300, 5), (1013, 10), (2003, 36)])
def test_nearest_distances_are_exact_with_ties(rows, count):
    x = np.random.default_rng(0).integers(9, size=(rows, 3)).astype(np.float32)
    positions, squared = nearest(x, count)
    expected = NearestNeighbors(n_neighbors=min(count, rows - 1)).fit(x).kneighbors()[0] ** 2
    np.testing.assert_allclose(squared, expected, atol=1e-4)
    np.testing.assert_array_equal(((x[positions] - x[:, None]) ** 2).sum(axis=2), squared)
    assert all(len({row, *own}) == len(own) + 1 for row, own in enumerate(positions))


@pytest.mark.parametrize(("again", "noise", "every_pair"), [(40, 0.02, False), (3000, 0.45, True)])
def test_among_many_rows_every_pair_is_compared_only_where_repeats_are_common(again, noise, every_pair, monkeypatch):
    rng, rough = np.random.default_rng(0), []
    x = rng.normal(size=(8500 - again, 60))
    x = np.vstack([x, x[:again] + noise * rng.normal(size=(again, 60))])
    monkeypatch.setattr(repeats, "roughly_nearest", lambda *given: rough.append(1) or roughly_nearest(*given))
    first, second = repeats.repeats(x, pd.DataFrame(index=range(8500))).T
    assert (second - first == 8500 - again).sum() == again >= 0.95 * len(first)
    assert bool(rough) != every_pair
