"""For tests that cut the writing of a folder short."""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def failing_at(number, error, function):
    calls = iter(range(number))

    def fail(*arguments):
        if next(calls, None) is None:
            raise error
        return function(*arguments)

    return fail
