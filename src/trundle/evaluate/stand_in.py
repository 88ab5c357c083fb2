"""`python -m trundle.evaluate.stand_in`: serve the stand-in for the Unity Donkey simulator."""

from trundle.backends.unity.stand_in import main

if __name__ == "__main__":
    main()
