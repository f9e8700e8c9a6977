"""The public tables of the suite: where each comes from, and how the measured copy was cut.

The copies are Parquet files with named columns, under tables/, pairs/ and surveys/ of the folder
that KGML_DATA names. `python benchmarks/suite/tables.py` lists them, and which can be fetched.
"""

import os
import re
import sys
from pathlib import Path

import pandas as pd

from kgml.experiments.datasets import DATASETS, Public, Search

TABLES = {
    "adult": "Becker and Kohavi, UCI. All 48,842 rows.",
    "kdd99": "Stolfo et al., KDD Cup 1999. The 10% file, with the attacks in 5 classes.",
    "covtype": "Blackard and Dean, UCI. All 581,012 rows.",
    "higgs": "Baldi et al., UCI. 18,477 rows, rounded to 3 decimals.",
    "poker": "Cattral and Oppacher, UCI. The training file and a tenth of the test file.",
    "localization": "Vidulin et al., UCI. One person of five, without time stamps.",
    "connect4": "Tromp, UCI. All 67,557 rows, with the cells coded 0, 1 and 2.",
    "nsl_kdd": "Tavallaee et al., UNB. Both files, told apart by `split`, in 5 classes.",
    "acs_income": "US Census Bureau; Ding et al., folktables. 40% of the income task for 2018.",
    "acs_regions": "US Census Bureau; NIST's ACS excerpts. Adults, with the excerpt in `region`.",
}
# A pair stacks two samples. `source` is "biased" or "population"; `weight` is the survey's.
PAIRS = {
    "army_weight": "US Army, ANSUR II; and US residents of the same ages, NHANES 2017-2018.",
    "film_ratings": "IMDb; Wickham, ggplot2movies. Films with a budget on record, and all films.",
    "injury_claims": "de Jong and Heller; CASdatasets. Claims settled by 1996, and by March 1999.",
    "truck_miles": "US Census Bureau, VIUS 2002; Lohr, SDAResources. It oversamples heavy trucks.",
    "county_schools": "California's Academic Performance Index, through R's survey package.",
    "crash_injury": "NHTSA, NASS CDS 1997-2002; Meyer and Finney; DAAG. One half without its "
    "weights, and the other with them.",
    "nhanes_pressure": "NCHS, NHANES 2009-2012; Dalrymple and Wild. Ages 20 and over; one half "
    "without its weights, and the other with them.",
    "lending_policy": "LendingClub, 2007-2010. One half's loans that meet the credit policy, and "
    "all of the other half.",
    "swiss_trees": "Zimmermann, Wohlgemuth and Abegg; Elith et al., disdat. Species swi06 at "
    "recorded sites, and in the presence-absence survey.",
    "polish_vacancies": "Statistics Poland; nonprobsvy. The Central Job Offers Database, and the "
    "Job Vacancy Survey.",
    "cces2016_vote": "Voters in the CCES 2016, through Miller's stevedata, and in the ANES 2016.",
    "lucid_interest": "Coppock and McClellan's Lucid sample of 2016, and the ANES 2012.",
    "lalonde_earnings": "LaLonde; Dehejia and Wahba; DAAG. The CPS sample, and the NSW's controls.",
}
SURVEYS = {
    "cces2016": "The CCES 2016, through Miller's stevedata: many questions, by state.",
    "states": "Lopez-Martin, Phillips and Gelman's MRP case studies: region and Republican share.",
}


def survey(name: str) -> pd.DataFrame:
    return _load("surveys", name, SURVEYS[name])


def table(name: str) -> pd.DataFrame:
    return _load("tables", name, TABLES[name])


def pair(name: str) -> pd.DataFrame:
    return _load("pairs", name, PAIRS[name])


def can_be_fetched(name: str) -> bool:
    known = DATASETS.get(name)
    return isinstance(known, Public) and known.fetcher is not None


def _load(folder: str, name: str, source: str) -> pd.DataFrame:
    if "KGML_DATA" not in os.environ:
        raise SystemExit("Set KGML_DATA to the folder of the public tables. It may be empty.")
    path = Path(os.environ["KGML_DATA"], folder, f"{name}.parquet")
    if path.exists():
        return pd.read_parquet(path)
    if not can_be_fetched(name):
        raise SystemExit(f"{path} is missing, and cannot be fetched. It comes from: {source}")
    print(f"Fetching {name}. Its rows are not cut or ordered as those measured.", file=sys.stderr)
    return _fetch(name)


def _fetch(name: str) -> pd.DataFrame:
    found = DATASETS[name].load(name, Search(folder=None, download=True, rows=None, seed=0))
    rows, target = found.table.frame().drop(columns=list(found.roles.ignore)), found.roles.target
    rows[target] = rows[target].astype(str).map(found.relabel or str)
    return rows.rename(columns=_tidy_name)


def _tidy_name(name: str) -> str:
    """scikit-learn counts covtype's indicator columns from 0, and the publisher from 1."""
    name = name.lower().replace("-", "_")
    return re.sub(r"(?<=_area|_type)_(\d+)$", lambda number: str(int(number[1]) + 1), name)


if __name__ == "__main__":
    for name, source in (TABLES | PAIRS | SURVEYS).items():
        print(f"{name} ({'can' if can_be_fetched(name) else 'cannot'} be fetched): {source}")
