def pytest_addoption(parser):
    parser.addoption("--minutes", type=float, default=10, help="how long to go on killing processes")
