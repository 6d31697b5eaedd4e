"""The patients of a training set, checked, held in memory and split."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from zcode.errors import InputError
from zcode.nn.tumour.brats import Patient, find_patients, person
from zcode.nn.tumour.scans import Examination, Scan, open_volumes

VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class Cohort:
    """Labelled scans by name, on a grid of `voxel` millimetres. `digest` changes when any of them does."""

    patients: dict[str, Patient]
    scans: dict[str, Scan]
    voxel: float
    enhancing: int
    digest: str


def load_cohort(data: Path, *, voxel: float | None, progress: bool = False) -> Cohort:
    """Read every patient under `data`. Without `voxel`, use the scans' median finest spacing."""
    patients = {patient.name: patient for patient in find_patients(data)}
    for name, patient in patients.items():
        if patient.truth is None:
            raise InputError(f"{name}: no labels (seg) in {patient.images[0].parent}; training needs them")
    # Headers first, so that the last patient's wrong shape is reported in seconds.
    spacings = [open_volumes(patient)[0].spacing.min() for patient in patients.values()]
    size = voxel or round(float(np.median(spacings)), 3)

    def load(patient: Patient) -> tuple[Scan, int | None, str]:
        examination = Examination(patient)
        return examination.at(size), examination.enhancing, examination.fingerprint()

    scans, numberings, digest = {}, {}, hashlib.sha256()
    owners: dict[str, str] = {}
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), 8))
    try:
        loaded = tqdm(
            pool.map(load, patients.values()),
            "Reading",
            len(patients),
            leave=False,
            disable=None if progress else True,
        )
        for name, (scan, enhancing, fingerprint) in zip(patients, loaded, strict=True):
            if (twin := owners.setdefault(fingerprint, name)) != name:
                raise InputError(
                    f"{twin} and {name} are the same scan, which could be in two splits; keep one"
                )
            if enhancing:
                numberings[enhancing] = name
            scans[name] = scan
            digest.update(f"{name} {fingerprint}".encode() + np.asarray(scan.ranks).tobytes())
    finally:
        pool.shutdown(cancel_futures=True)
    if len(numberings) > 1:
        raise InputError(
            f"enhancing tumour is label 3 in {numberings[3]} but 4 in {numberings[4]}; "
            "train on one edition of BraTS, since editions share patients under different names"
        )
    named_as_2023 = next(iter(patients.values())).images[0].name.lower().count("-t1n.")
    return Cohort(
        patients, scans, size, next(iter(numberings), 3 if named_as_2023 else 4), digest.hexdigest()
    )


def split_patients(names: list[str], *, seed: int, fold: int, folds: int) -> dict[str, list[str]]:
    """Hold out one of `folds` parts for the test and a quarter of the rest for validation.

    All of a person's scans stay together. Over the folds of one seed, everyone is tested once.
    """
    people = sorted(
        {person(name) for name in names}, key=lambda who: hashlib.sha256(f"{seed} {who}".encode()).digest()
    )
    test = people[fold::folds]
    rest = [who for who in people if who not in test]
    if not test or len(rest) < 2:
        raise InputError(
            f"{len(people)} patients are too few for fold {fold} of {folds}: "
            "training, validation and test need one each"
        )
    cut = max(1, round(len(rest) * VALIDATION_SHARE))
    start = fold * cut % len(rest)
    rest = rest[start:] + rest[:start]
    parts = {"train": set(rest[cut:]), "validation": set(rest[:cut]), "test": set(test)}
    return {
        part: sorted(name for name in names if person(name) in members) for part, members in parts.items()
    }
