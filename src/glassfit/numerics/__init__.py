"""Numerical methods: arrays in, frozen dataclasses out. Nothing here sees a DataFrame."""
