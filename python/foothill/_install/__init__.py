"""This installation: where its parts are, whether the device is on, and building it.

Every interpreter imports this package as it starts. PYTEST_DONT_REWRITE
"""
