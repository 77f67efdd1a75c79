import io
from pathlib import Path

import pandas as pd
import pytest

HEART = Path(__file__).parent.parent / "examples" / "heart.csv"

SMALL = """x,y,g,k,w,c,z
1,0,a,A,1,1,0
2,0,b,B,3,1,0
3,1,a,C,1,2,0
4,0,b,A,2,2,0
5,1,a,B,1,3,0
6,0,b,C,1,3,0
7,1,b,C,4,4,1
8,1,a,B,1,4,1
"""


@pytest.fixture
def heart_path():
    return HEART


@pytest.fixture
def heart():
    return pd.read_csv(HEART)


@pytest.fixture
def small():
    """Eight rows, for which R's answers are known."""
    return pd.read_csv(io.StringIO(SMALL))
