"""What ptxas made of a kernel, read from its sm_90 binary."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import triton

_NOP, _BRANCH, _LOAD = 0x918, 0x947, 0x981  # opcodes
_SCOREBOARDS = range(6)  # a load names one, and a later instruction waits until that has no load pending


class _Instruction(NamedTuple):
    opcode: int
    scoreboard: int
    awaited: int  # a bit for each scoreboard
    skipped: int  # by a branch: so many instructions, or back

    @classmethod
    def of(cls, first: int, second: int, third: int, last: int) -> "_Instruction":
        signed = second - (second >> 31 << 32)
        return cls(first & 0xFFF, last >> 14 & 7, last >> 20 & 63, (signed >> 2 << 8 | first >> 16 & 0xFF) // 4)


class MachineCode(NamedTuple):
    instructions: int
    registers: int
    stack_bytes: int
    batches: int  # of loads that are issued one after another, in the basic block that has the most loads

    @classmethod
    def of(cls, cubin: bytes) -> "MachineCode":
        """From a dump, with a line of four words for each instruction. To disassemble it would take a second."""
        text = cuobjdump(cubin, "-elf", "-res-usage")
        registers, stack = (int(re.findall(rf"{field}:(\d+)", text)[0]) for field in ("REG", "STACK"))
        lines = re.findall(r"^0x.*", text.partition("\n.text.")[2].partition("\n.")[0], re.M)
        code = [_Instruction.of(*(int(word, 16) for word in line.split())) for line in lines]
        busiest = max(_blocks(code), key=lambda block: sum(each.opcode == _LOAD for each in block))
        return cls(sum(each.opcode != _NOP for each in code), registers, stack, _batches(busiest))


def _blocks(code: list[_Instruction]) -> Iterator[list[_Instruction]]:
    """Each ends at a branch, or at its target."""
    edges = {at + 1 + skip for at, each in enumerate(code) if each.opcode == _BRANCH for skip in (0, each.skipped)}
    return (code[start:stop] for start, stop in pairwise(sorted({0, *edges, len(code)})))


def _batches(block: list[_Instruction]) -> int:
    """A load that follows a wait for another is in a later batch than that one."""
    done, latest = 0, dict.fromkeys(_SCOREBOARDS, 0)
    for opcode, scoreboard, awaited, _ in block:
        done = max([done, *(latest[number] for number in _SCOREBOARDS if awaited >> number & 1)])
        if opcode == _LOAD:
            latest[scoreboard] = done + 1
    return max(latest.values())


def cuobjdump(cubin: bytes, *options: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, *options, file.name]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
