"""Develop for Huawei Ascend NPUs without one.

Every interpreter imports this package as it starts, so it must stay empty. That is also before
pytest could rewrite its asserts, of which it would warn without the word PYTEST_DONT_REWRITE.
"""
