// Runs Structured Text on pyplcopen's compiler and virtual machine. Built by .ci/install-targets.
//
//   st_host SOURCE SCANS INPUT... -- OUTPUT...
//
// Before each scan it reads one double from standard input for each INPUT, an LREAL variable of the
// program. After it, it writes one for each OUTPUT.
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>

#include "st/st.h"

using namespace plcopen::core;

static int fail(const char *what, const char *detail)
{
    std::fprintf(stderr, "%s: %s\n", what, detail);
    return 1;
}

int main(int argc, char **argv)
{
    std::stringstream source;
    source << std::ifstream(argv[1]).rdbuf();
    st::CompileOptions options;
    options.max_code_bytes = options.max_vars_bytes = 1 << 24;
    options.max_parameters_per_pou = 1024;
    const st::CompileResult compiled = st::compile(source.str(), options);
    for (const st::Diagnostic &d : compiled.diagnostics)
        std::fprintf(stderr, "line %d: %s %s\n", d.line, st::to_string(d.code), d.message.c_str());
    if (!compiled.ok)
        return 1;

    const st::Program &program = compiled.program.programs.empty() ? compiled.program : compiled.program.programs[0];
    std::vector<std::uint64_t> memory(program.required_bytes() / 8 + 1);
    unsigned char *bytes = reinterpret_cast<unsigned char *>(memory.data());
    st::Instance machine;
    if (machine.load(program, bytes, 8 * memory.size(), 1000000) != rt::ErrorCode::ok)
        return fail("cannot load", argv[1]);

    std::vector<int> inputs, outputs, *list = &inputs;
    for (int k = 3; k < argc; k++) {
        if (!std::strcmp(argv[k], "--"))
            list = &outputs;
        else if (machine.find(argv[k]) < 0)
            return fail("no such variable", argv[k]);
        else
            list->push_back(machine.find(argv[k]));
    }
    for (int scans = std::atoi(argv[2]); scans > 0; scans--) {
        for (int index : inputs)
            if (std::fread(bytes + program.vars[index].offset, 8, 1, stdin) != 1)
                return fail("too little input", program.vars[index].name.c_str());
        if (const st::ScanError error = machine.scan(1 << 28); error != st::ScanError::ok)
            return fail("the scan failed", st::to_string(error));
        for (int index : outputs) {
            const bool real = program.vars[index].type == st::Type::lreal;
            const double value = real ? machine.value_f64(index) : double(machine.value_i64(index));
            std::fwrite(&value, 8, 1, stdout);
        }
    }
}
