"""A folder for a Linux board: the controller, its link file, and a service that runs them."""

from pidnn_kernel import __version__
from pidnn_kernel.errors import InputError
from pidnn_kernel.files.controller_file import encode_controller
from pidnn_kernel.files.disk import PathLike, read_text
from pidnn_runtime.exports.design import Design, Files
from pidnn_runtime.links.connect import prepare
from pidnn_runtime.links.link_file import parse_link
from pidnn_runtime.loop.arming import require_armable

_START_SECONDS = 60


def systemd_files(design: Design, link: PathLike) -> Files:
    controller = design.controller
    if design.law.precision != controller.law.precision:
        raise InputError("--precision: the service runs the controller file as it is. Leave this option out.")
    require_armable(controller, unchecked=not controller.passed)
    text = read_text(link)
    parsed = parse_link(text, controller.signals, str(link))
    timeout = prepare(parsed, controller.law.period).timeout
    context = {
        "serial": parsed.endpoint.scheme != "modbus-tcp",
        "unchecked": "" if controller.passed else " --unchecked",
        "start_seconds": round(_START_SECONDS + parsed.keys.start_time),
        # At worst every register has its own exchange, and the loop is silent while each one times out.
        "watchdog_seconds": round(10 + timeout * (len(parsed.registers) + 2)),
        "version": __version__,
    }
    return {
        "controller.json": encode_controller(controller.law, controller.verdict, controller.origin),
        "link.toml": text,
        f"pidnn-{design.name}.service": design.render("systemd/unit.service", **context),
        "selftest.py": design.render("systemd/selftest.py"),
        "README.md": design.render("systemd/README.md", **context),
    }
