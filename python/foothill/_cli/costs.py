"""The commands about chips and what things cost on them."""

from foothill._cli.app import Device, JsonFile, app


@app.command()
def devices(device: Device = None, json: JsonFile = None) -> None:
    """List the built-in chips, or show one."""
    from foothill._devices import show_devices

    show_devices(device, json)
