"""Tests of a fitted model against wider ones, which need no refit."""
