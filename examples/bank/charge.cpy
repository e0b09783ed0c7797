      * A purchase with a card: the dependent segment of CARDDB.
       01  CHARGE.
           05  CHARGE-NUMBER           PIC 9(6).
           05  MERCHANT                PIC X(24).
           05  AMOUNT                  PIC S9(4)V99 COMP-3.
           05  CHARGED-AT              PIC X(14).
           05  FILLER                  PIC X(12).
