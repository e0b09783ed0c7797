      * The root segment of CARDDB.
       01  CARD.
           05  CARD-ID                 PIC 9(11)    COMP-3.
           05  EMBOSSED-NAME           PIC X(20).
           05  CREDIT-LIMIT            PIC 9(5)V99  COMP-3.
           05  EXPIRES                 PIC 9(8).
           05  FILLER                  PIC X(12).
