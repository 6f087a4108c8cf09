"""Count the instructions of the exported step on a Cortex-M4F. QEMU has no counter, so unicorn runs it."""

import numpy as np

from exported import input_table, run
from pidnn_runtime.exports.c import CORTEX_M4_COMPILER, CORTEX_M4_FLAGS

_CODE, _RETURN, _STATE, _INPUTS, _OUTPUTS, _STACK = 0x8000, 0x100, 0x80000, 0x82000, 0x84000, 0x90000


def count_instructions(folder, vectors, *flags):
    """The size of the image of `folder`/controller.c, and the instructions that each vector's step takes."""
    import unicorn
    from unicorn import arm_const as arm

    elf, image = folder / "step.elf", folder / "step.bin"
    link = (f"-Wl,--entry=0,-Ttext={_CODE:#x}", folder / "controller.c", "-o", elf)
    run(CORTEX_M4_COMPILER, *CORTEX_M4_FLAGS, *flags, *link)
    run("arm-none-eabi-objcopy", "-O", "binary", elf, image)
    symbols = {line.split()[2]: int(line[:8], 16) for line in run("arm-none-eabi-nm", elf).decode().splitlines()}

    chip = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    chip.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
    chip.mem_map(0, _STACK)
    chip.mem_write(_CODE, image.read_bytes())
    code = image.read_bytes()
    executed = []
    # By blocks: a hook on instructions misses those that an IT block skips, and they take time too.
    chip.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, start, size, __: executed.append((start - _CODE, size)))

    def length(start, size):
        count, end = 0, start + size
        while start < end:
            count, start = count + 1, start + (4 if code[start + 1] >= 0xE8 else 2)
        return count

    def call(function, *arguments):
        executed.clear()
        for register, value in zip((arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_R2), arguments, strict=False):
            chip.reg_write(register, value)
        chip.reg_write(arm.UC_ARM_REG_SP, _STACK)
        chip.reg_write(arm.UC_ARM_REG_LR, _RETURN | 1)
        chip.emu_start(symbols[f"controller_{function}"] | 1, _RETURN)
        return sum(length(*block) for block in executed if block[0] >= 0)

    actuators = len(vectors[0].outputs)
    chip.mem_write(_OUTPUTS, np.float32(vectors[0].inputs.values).tobytes())
    call("init", _STATE, _INPUTS, _OUTPUTS)
    counts = []
    for vector, row in zip(vectors, input_table(vectors), strict=True):
        if vector.inputs.command:
            call(vector.inputs.command, _STATE, _INPUTS)
        chip.mem_write(_INPUTS, np.float32(row[: -actuators - 2]).tobytes() + bytes(vector.inputs.modes))
        counts.append(call("step", _STATE, _INPUTS, _OUTPUTS))
        assert np.frombuffer(chip.mem_read(_OUTPUTS, 4 * actuators), np.float32).tolist() == vector.outputs
    return len(code), np.array(counts)
