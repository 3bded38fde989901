class Fixed:
    """Lists a, b and c, as far as they have been clicked."""

    def learn(self, session):
        pass

    def recommend(self, session):
        return ["a", "b", "c"]


class Raising(Fixed):
    def learn(self, session):
        raise KeyError("gone")


class NotANumber(Fixed):
    def recommend(self, session):
        return {session.items[0]: float("nan")}


class Talkative(Fixed):
    def learn(self, session):
        print("learning")
