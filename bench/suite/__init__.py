"""The programs that compare.py times. Importing a module registers its workloads."""

from . import algebra, contractions, fusions, indexing, loops, models
from .common import WORKLOADS

__all__ = ["WORKLOADS", "algebra", "contractions", "fusions", "indexing", "loops", "models"]
