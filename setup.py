from setuptools import setup

setup(
    cffi_modules=["c_kernel/pidnn_kernel/law/build.py:builder"],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
