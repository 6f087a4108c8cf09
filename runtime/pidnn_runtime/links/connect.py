"""From a link file to an open link."""

from pidnn_runtime.links.framed import FramedLink
from pidnn_runtime.links.link import DeviceLink
from pidnn_runtime.links.link_file import LinkFile
from pidnn_runtime.links.modbus.link import ModbusLink
from pidnn_runtime.links.tclab import TclabLink


def prepare(link: LinkFile, period: float | None = None) -> DeviceLink:
    """Make the checks that need no device. With `period`, in seconds, refuse a line that is too slow for it."""
    if link.endpoint.modbus:
        return ModbusLink(link, period)
    return FramedLink(link, period) if link.endpoint.scheme == "serial" else TclabLink(link, period)


def connect(link: LinkFile, period: float | None = None) -> DeviceLink:
    """Open the link, writing nothing."""
    device = prepare(link, period)
    try:
        device.greet()
    except BaseException:
        device.close()
        raise
    return device
