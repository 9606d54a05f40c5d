"""Fully Bayesian graphical models: a network in one line, honest uncertainty on every answer.

>>> import bayesnet_ppl as bn
>>> post = bn.fit("pe -> cp", bn.examples.college_plans(), weights="count")
>>> post.exact("theta_cp", {"pe": "high"}).args
(3065.0, 2290.0)
"""

from bayesnet_ppl import examples
from bayesnet_ppl.compiler.plan import Plan, compile
from bayesnet_ppl.data.datafile import read_data
from bayesnet_ppl.errors import (
    ConvergenceWarning,
    DataError,
    Error,
    FileError,
    LimitError,
    MethodError,
    Notice,
    QueryError,
    SpecError,
)
from bayesnet_ppl.results.posterior import Posterior, fit
from bayesnet_ppl.results.score import Score
from bayesnet_ppl.spec import BDeu, LogLinear, Network

__all__ = [
    "BDeu",
    "ConvergenceWarning",
    "DataError",
    "Error",
    "FileError",
    "LimitError",
    "LogLinear",
    "MethodError",
    "Network",
    "Notice",
    "Plan",
    "Posterior",
    "QueryError",
    "Score",
    "SpecError",
    "compile",
    "examples",
    "fit",
    "read_data",
]
