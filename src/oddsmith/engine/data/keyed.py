"""Sums by key that can be merged, for results that are not one number for all rows."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.data.arrays import scatter_sum


@dataclass(frozen=True, slots=True)
class KeyedSums:
    keys: np.ndarray  # distinct and increasing
    sums: np.ndarray  # (keys, k)

    @classmethod
    def of(cls, keys: np.ndarray, values: np.ndarray) -> "KeyedSums":
        """Add up the rows of `values` that share a key."""
        distinct, codes = np.unique(keys, return_inverse=True)
        return cls(distinct, scatter_sum(codes, values, len(distinct)))

    def __add__(self, other: "KeyedSums") -> "KeyedSums":
        if np.array_equal(self.keys, other.keys):
            return KeyedSums(self.keys, self.sums + other.sums)
        both = np.concatenate([self.keys, other.keys])
        order = np.argsort(both, kind="stable")  # this merges two sorted runs in linear time
        is_new = np.concatenate([[True], both[order[1:]] != both[order[:-1]]])
        place = np.empty_like(order)
        place[order] = np.cumsum(is_new) - 1
        sums = np.zeros((np.count_nonzero(is_new), self.sums.shape[1]))
        sums[place[: len(self.keys)]] = self.sums
        sums[place[len(self.keys) :]] += other.sums
        return KeyedSums(both[order[is_new]], sums)
