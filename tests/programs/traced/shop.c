/* SPDX-License-Identifier: MIT */
/* A WebAssembly module for traced.js: sorting, a hash table, text, and calls through pointers. */

#define BUCKETS 16U

struct item {
        const char *name;
        int cents;
};

int serve(int request);
void fail(int code); /* throws */

static const char *const names[] = { "tea", "rye bread", "olives", "soap", "lamp oil", "figs" };
static struct item sold[BUCKETS];
static char receipt[256];

static int percent(int cents)
{
        return cents - cents / 10;
}

static int voucher(int cents)
{
        return cents > 150 ? cents - 150 : 0;
}

static int rounding(int cents)
{
        return cents / 5 * 5;
}

static int by_price(const struct item *a, const struct item *b)
{
        return a->cents - b->cents;
}

static int by_name(const struct item *a, const struct item *b)
{
        const char *x = a->name, *y = b->name;

        while (*x && *x == *y)
                x++, y++;
        return *x - *y;
}

static void sort(struct item *items, int n,
                 int (*compare)(const struct item *, const struct item *))
{
        for (int i = 1; i < n; i++)
                for (int j = i; j > 0 && compare(&items[j], &items[j - 1]) < 0; j--) {
                        struct item lower = items[j];

                        items[j] = items[j - 1];
                        items[j - 1] = lower;
                }
}

static struct item *sales_of(const struct item *item)
{
        unsigned hash = 0;

        for (const char *c = item->name; *c; c++)
                hash = hash * 31 + (unsigned)*c;
        while (sold[hash % BUCKETS].name && by_name(&sold[hash % BUCKETS], item) != 0)
                hash++;
        sold[hash % BUCKETS].name = item->name;
        return &sold[hash % BUCKETS];
}

static char *print_number(char *to, int number)
{
        if (number >= 10)
                to = print_number(to, number / 10);
        *to = (char)('0' + number % 10);
        return to + 1;
}

int serve(int request)
{
        static int (*const discounts[])(int) = { percent, voucher, rounding };
        /* Later requests call functions that have never run. */
        int kinds = request < 300 ? 1 : request < 2000 ? 2 : 3, n = 3 + request % 3;
        struct item basket[5];
        char *end = receipt;

        for (int i = 0; i < n; i++)
                basket[i] = (struct item){ names[(request + 5 * i) % 6],
                                           100 + (request + i) * 137 % 400 };
        sort(basket, n, request % 2 ? by_name : by_price);
        if (request % 256 == 42)
                fail(request);

        for (int i = 0; i < n; i++) {
                int cents = discounts[request % kinds](basket[i].cents);

                sales_of(&basket[i])->cents += cents;
                for (const char *c = basket[i].name; *c; c++)
                        *end++ = *c;
                end = print_number(end, cents);
        }
        return (int)(end - receipt) + receipt[request % 8];
}
