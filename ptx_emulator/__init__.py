"""Runs the PTX that Triton compiles for an H100 on the CPU, so that compiled kernels can be checked without a GPU."""

from ptx_emulator.driver import CompilingDriver, EmulatedDriver
from ptx_emulator.launch import Access, Fault, Launch, Observer
from ptx_emulator.machine import run

__all__ = ["Access", "CompilingDriver", "EmulatedDriver", "Fault", "Launch", "Observer", "run"]
