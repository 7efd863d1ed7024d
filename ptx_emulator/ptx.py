"""Reads the one entry of a PTX module."""

import re
from typing import Any, NamedTuple


class Instruction(NamedTuple):
    guard: str | None  # a predicate register, perhaps negated with "!"
    name: str
    flags: tuple[str, ...]
    operands: tuple[Any, ...]  # each is text, or a tuple of it for a vector; an address keeps its brackets
    text: str


class Kernel(NamedTuple):
    parameters: list[str]
    code: list[Instruction]
    labels: dict[str, int]
    register_bits: dict[str, int]  # by name, or by the prefix of a numbered family


def _match(pattern: str, text: str) -> re.Match[str]:
    if found := re.match(pattern, text):
        return found
    raise NotImplementedError(f"the emulator cannot read `{text[:200]}`")


def parse(ptx: str) -> Kernel:
    text = re.sub(r"//.*|^\s*\.loc\b.*", "", ptx.partition("// -- End function")[0], flags=re.M)
    header, body = _match(r"(?s).*?\.entry \w+\((.*?)\)[^{]*\{(.*)", text).groups()
    kernel = Kernel(re.findall(r"(\w+)\s*(?:,|$)", header.strip()), [], {}, {})
    for statement in body.split(";"):
        prefix = _match(r"(?:[\s{}]|[$\w]+:(?!:))*", statement)[0]
        kernel.labels.update(dict.fromkeys(re.findall(r"([$\w]+):", prefix), len(kernel.code)))
        statement = " ".join(statement[len(prefix) :].split())
        if declared := re.match(r"\.reg \.(?:pred|[a-z]+(\d+)) (.*)", statement):
            for name in declared[2].split(","):
                kernel.register_bits[name.split("<")[0].strip()] = int(declared[1] or 1)
        elif statement and not statement.startswith("."):
            guard, opcode, rest = _match(r"(?:@(\S+) )?(\S+) ?(.*)", statement).groups()
            name, *flags = opcode.split(".")
            operands = re.findall(r"\{[^}]*\}|[^,{]+", rest.replace(" ", ""))
            operands = [tuple(item[1:-1].split(",")) if item[0] == "{" else item for item in operands]
            kernel.code.append(Instruction(guard, name, tuple(flags), tuple(operands), statement))
    return kernel
