"""Mechanisms that every capability shares. There is one of each, and none of them prints or exits."""
