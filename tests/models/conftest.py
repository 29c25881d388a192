def pytest_collection_modifyitems(items):
    # That page is made of the other tests' results.
    items.sort(key=lambda item: item.path.name == "test_operator_page.py")
